"""Recordings to predict, and those of bare files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.models.inference.predictor import Predictor
from asdl.models.locating.faults import Source
from asdl.models.locating.setup import Setup
from asdl.models.locating.sound import AudioSound, Sound
from asdl.pipeline.corpus.coordinates import Geometry
from asdl.pipeline.corpus.selection import comma_text, parse_channels
from asdl.pipeline.io.audio import Audio, inspect_audio
from asdl.pipeline.messages import counted


@dataclass(frozen=True)
class Take:
    name: str
    setup: Setup
    content: Audio | Sound

    @property
    def frames(self) -> int:
        return self.setup.settings.label_frames(self.content.samples)

    @property
    def source(self) -> Source:
        audio = self.content
        if not isinstance(audio, Audio):
            return Source(self.name, ())
        path = audio.paths[0] if len(audio.paths) == 1 else self.name
        return Source(path, audio.picked or range(1, audio.channels + 1))

    @contextmanager
    def opened(self) -> Iterator[Sound]:
        if isinstance(self.content, Sound):
            yield self.content
        else:
            with self.content.open() as read:
                yield AudioSound(self.setup, self.content.samples, read)


def in_files(
    predictor: Predictor,
    paths: Sequence[Path],
    array: Geometry | None,
    channels: Sequence[int] | None,
    track: int | None,
) -> Iterator[Take]:
    """With no `array`, the files are from the run's own."""
    paths = list(dict.fromkeys(paths))
    if channels is not None:
        channels = parse_channels(comma_text(channels))
    mic_array = array.array if array else None
    stems_differ = len({path.stem for path in paths}) == len(paths)
    by_rate: dict[int, Setup] = {}
    for path in paths:
        if not path.is_file():
            raise AsdlError(f"There is no audio file {path}. Check the path.")
        audio = inspect_audio([path], track)
        if audio.sample_rate not in by_rate:
            by_rate[audio.sample_rate] = predictor.for_audio(mic_array, audio.sample_rate, path)
        setup = by_rate[audio.sample_rate]
        picked = picked_channels(setup, array, path, audio.channels, channels)
        audio = audio.for_array(picked, setup.settings.array)
        name = os.fsencode(path.stem if stems_differ else path).decode(errors="replace")
        yield Take(name, setup, audio)


def picked_channels(
    setup: Setup,
    array: Geometry | None,
    source: Path | str,
    count: int,
    given: Sequence[int] | None,
) -> Sequence[int] | None:
    """Which of the source's channels are the microphones, from 1; or None if all of them are."""
    if array:
        return array.picked(source, count, given)
    mics = setup.settings.array.channels
    if given and len(given) != mics:
        raise AsdlError(
            f"--channels lists {counted(len(given), 'channel')}, and the run's array has "
            f"{mics}. Give one for each microphone of the whole array."
        )
    if not given and count != mics:
        raise AsdlError(
            f"{source} has {counted(count, 'channel')}, and the run's array has {mics}. Give the "
            "whole array's audio, and pick from more channels with --channels. Mono files need a "
            "--manifest."
        )
    return given
