"""Write the talkers that are found in some recordings, with their beams if asked."""

import glob
from collections.abc import Callable, Sequence
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.models.inference import outputs, takes
from asdl.models.inference.beams import write_beam
from asdl.models.tasks.speaker import writing
from asdl.models.tasks.speaker.tracks import Found, joined
from asdl.pipeline.io.files import safe_name
from asdl.pipeline.messages import log


def write_talkers(
    found: Sequence[takes.Take],
    talkers: int | None,
    path: Path,
    beams: Path | None,
    networks: takes.Networks,
    overwrite: bool,
    advance: Callable[[float], None],
) -> None:
    writing.check_out(path, [take.name for take in found], overwrite=overwrite)
    labelling, fps = found[0].checkpoint.labelling, float(found[0].checkpoint.settings.fps)
    if beams:
        found[0].checkpoint.settings.array.require_positions("--beams")
        for take in found:
            if not overwrite and (earlier := _beam_files(beams, take)):
                raise AsdlError(f"{earlier[0]} exists. Give another --beams, or add --overwrite.")
        beams.mkdir(parents=True, exist_ok=True)

    def pieces(take: takes.Take, kept: list[Found]) -> writing.Pieces:
        done = 0
        for piece in take.found(networks, talkers):
            if beams:
                kept.append(piece)
            if len(piece):
                advance(piece.frame[-1] + 1 - done)
                done = piece.frame[-1] + 1
            yield piece, 0.0
        advance(take.frames - done)

    with writing.opened(path) as file:
        file.write(writing.header(path, labelling, numbered=bool(talkers)).encode())
        for take in found:
            kept: list[Found] = []
            lines = writing.found_lines(
                path, take.name, pieces(take, kept), fps, labelling, live=False
            )
            file.writelines(text.encode() for text in lines)
            if beams:
                _write_beams(beams, take, joined(kept))


def _beam_files(folder: Path, take: takes.Take) -> list[Path]:
    start = f"{safe_name(take.name)}-talker"
    named = folder.glob(f"{glob.escape(start)}*.wav")
    return sorted(path for path in named if path.stem.removeprefix(start).isdecimal())


def _write_beams(folder: Path, take: takes.Take, found: Found) -> None:
    assert found.talker is not None
    stale, settings, subset = (
        set(_beam_files(folder, take)),
        take.checkpoint.settings,
        take.checkpoint.subset,
    )
    with take.opened() as sound:
        assert isinstance(sound, outputs.Sound)
        for talker in sorted(set(found.talker.tolist())):
            path = folder / f"{safe_name(take.name)}-talker{talker}.wav"
            write_beam(path, sound.read, sound.samples, settings, subset, found, talker)
            stale.discard(path)
            log.info(f"Wrote {path}")
    if not len(found):
        log.info(f"No one speaks in {take.name}, so it has no beams.")
    for path in stale:  # of talkers that an earlier prediction found, and this one does not
        path.unlink()
