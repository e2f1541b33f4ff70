"""The folder of `--beams`, which may hold the user's own files too."""

import glob
import os
import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.models.inference.takes import Take
from asdl.models.locating.beams import is_beam, write_beam
from asdl.models.locating.recording import Located
from asdl.models.locating.sound import AudioSound
from asdl.pipeline.io import claims, files
from asdl.pipeline.io.audio import Audio
from asdl.pipeline.messages import log

_BEAM_NAME = re.compile(r".+-talker[0-9]+\.wav")


class BeamFolder:
    """Replaces or deletes only beams that asdl wrote, and none that it is reading."""

    def __init__(self, folder: Path, takes: Sequence[Take], *, overwrite: bool) -> None:
        """Refuse what can be foreseen, before any recording is predicted."""
        takes[0].setup.settings.array.require_model("--beams")
        self._folder, self._overwrite = folder, overwrite
        audio = [take.content for take in takes if isinstance(take.content, Audio)]
        self._inputs = {path.resolve() for each in audio for path in each.paths}
        for take in takes:
            for path in (self._path(take, 1), *self._earlier(take)):
                self._check_free(path)
        folder.mkdir(parents=True, exist_ok=True)
        claims.clear_abandoned(folder, _BEAM_NAME.fullmatch)

    def write(self, take: Take, located: Located) -> None:
        """A recording's beams. None replaces an earlier one until all are whole."""
        found = located.found
        assert found.talker is not None and isinstance(take.content, Audio)
        paths = {self._path(take, number): number for number in sorted(set(found.talker.tolist()))}
        stale = set(self._earlier(take)) - set(paths)  # of talkers who are no longer found
        with ExitStack() as held:
            for path in sorted({*paths, *stale}):
                held.enter_context(claims.claimed(path, overwrite=True))
                self._check_free(path)
            with ExitStack() as staged, take.content.open() as read:
                sound = AudioSound(located.setup, take.content.samples, read)
                for path, talker in paths.items():
                    file = staged.enter_context(files.replacing(path))
                    write_beam(file, path, sound, found, talker, located.health)
            for path in stale:
                path.unlink(missing_ok=True)
        for path in paths:
            log.info(f"Wrote {path}")
        if not paths:
            log.info(f"No one speaks in {take.name}, so it has no beams.")

    def _path(self, take: Take, talker: int) -> Path:
        return self._folder / f"{files.safe_name(take.name)}-talker{talker}.wav"

    def _earlier(self, take: Take) -> list[Path]:
        start = f"{files.safe_name(take.name)}-talker"
        named = self._folder.glob(f"{glob.escape(start)}*.wav")
        numbered = (path for path in named if path.stem.removeprefix(start).isdecimal())
        return sorted(filter(self._is_replaceable, numbered))

    def _is_replaceable(self, path: Path) -> bool:
        return is_beam(path) and path.resolve() not in self._inputs

    def _check_free(self, path: Path) -> None:
        if not os.path.lexists(path):
            return
        if not self._is_replaceable(path):
            raise AsdlError(
                f"{path} is an input, or lacks the mark of asdl's beams, so it is never replaced. "
                "Move it away, or give another --beams."
            )
        if not self._overwrite:
            raise AsdlError(f"{path} exists. Give another --beams, or add --overwrite.")
