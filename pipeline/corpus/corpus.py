"""A manifest together with its files, checked against one another."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from asdl.features.band import spectrum_end_hz
from asdl.features.errors import AsdlError
from asdl.features.settings import Settings
from asdl.pipeline.corpus.manifest import Manifest, Recording, beside, read_manifest
from asdl.pipeline.io.audio import Audio, inspect_audio

_BAND_SAMPLE = 32  # recordings whose spectrum decides a new store's band


@dataclass(frozen=True)
class Corpus:
    path: Path
    manifest: Manifest
    audio: dict[str, Audio]
    settings: Settings  # with the manifest's band, or else the whole spectrum

    def measured_band(self) -> tuple[float, float]:
        """From 0 to the lowest point at which the spectrum of a recording ends."""
        every = list(self.audio.values())
        picks = np.unique(np.linspace(0, len(every) - 1, _BAND_SAMPLE).round().astype(int))
        return 0.0, min(recording_end_hz(every[pick]) for pick in picks)


def recording_end_hz(audio: Audio) -> float:
    with audio.open() as read:
        return spectrum_end_hz(read, audio.samples, audio.sample_rate)


def check_band(source: str | Path, end_hz: float, settings: Settings) -> None:
    """Refuse audio, such as upsampled audio, that leaves much of GCC-PHAT's band empty."""
    top_hz = settings.transform.band_hz[1]
    if end_hz < 0.75 * top_hz:
        raise AsdlError(
            f"{source} is empty above {end_hz:.0f} Hz, but the band reaches {top_hz:.0f} "
            f"Hz, which would spoil its GCC-PHAT. Put `band: [0, {end_hz:.0f}]` in the manifest, "
            "extract to a new store and train on that."
        )


def open_corpus(path: Path) -> Corpus:
    """Read the manifest and every audio header."""
    manifest = read_manifest(path)
    array, layout = manifest.array, manifest.layout
    found: dict[str, Audio] = {}
    users: dict[str, Recording] = {}
    for recording in manifest.recordings:
        try:
            audio = inspect_audio([beside(path, name) for name in recording.audio], recording.track)
            audio = audio.for_array(array.picked_among(audio.paths[0], audio.channels), layout)
        except AsdlError as error:
            raise AsdlError(f"{path}, recording {recording.id!r}: {error}") from None
        found[recording.id] = audio
        first = next(iter(found.values()))
        if audio.channels != layout.channels:
            raise AsdlError(
                f"{audio.paths[0]}: recording {recording.id!r} has {audio.channels} channels, but "
                f"{path} lists {layout.channels} microphones. Give one row of mics a channel, or "
                "pick the microphones' channels in `array`, as in `channels: 2..5`."
            )
        if audio.sample_rate != first.sample_rate:
            raise AsdlError(
                f"{audio.paths[0]} is at {audio.sample_rate} Hz, but {first.paths[0]} is at "
                f"{first.sample_rate} Hz. Resample to the lower rate, or make a manifest for each."
            )
        other = users.setdefault(audio.file_stamp, recording)
        if other.split != recording.split:
            raise AsdlError(
                f"{path}: {audio.paths[0]} is in {other.split} ({other.id}) and in "
                f"{recording.split} ({recording.id}). Keep a file in one split."
            )
    try:
        return Corpus(path, manifest, found, manifest.settings(first.sample_rate))
    except AsdlError as error:
        raise AsdlError(f"{path}: {error}") from None
