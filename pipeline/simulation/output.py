"""Write a simulated corpus: its audio, and the folder that appears only once it is whole."""

import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import soundfile
from numpy.typing import NDArray

from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.io.claims import claimed
from asdl.pipeline.io.files import real_contents

MANIFEST = "data_manifest.yaml"
FLOOR_DB = -50  # the microphones' own noise, against the recording's mean power


def mix_in(audio: Floats, sound: Doubles | Floats, start: int) -> None:
    """Add a sound (channel, sample) from a sample on, as far as the recording lasts."""
    audio[:, start : start + sound.shape[1]] += sound[:, : audio.shape[1] - start]


def direction_labels(azimuths_deg: Doubles, elevations_deg: Doubles) -> str:
    """A table of frames. NaN is silence."""
    rows = ["frame,active,azimuth,elevation"]
    for frame, (azimuth, elevation) in enumerate(zip(azimuths_deg, elevations_deg, strict=True)):
        cells = "0,," if np.isnan(azimuth) else f"1,{azimuth:.2f},{elevation:.2f}"
        rows.append(f"{frame},{cells}")
    return "\n".join([*rows, ""])


def talker_labels(
    speaks: NDArray[np.bool_], azimuths_deg: Doubles, elevations_deg: Sequence[float]
) -> str:
    """A table of frames, from who speaks (frame, talker) and where each one sits."""
    rows = ["frame,active,azimuth,talker,elevation"]
    for frame, some in enumerate(speaks):
        spoken = [
            f"{frame},1,{azimuths_deg[n]:.2f},{n + 1},{elevations_deg[n]:.2f}"
            for n in np.flatnonzero(some).tolist()
        ]
        rows += spoken or [f"{frame},0,,,"]
    return "\n".join([*rows, ""])


def event_labels(rows: Iterable[tuple[int, ...]]) -> str:
    """DCASE's table of frame, class, source, azimuth and elevation."""
    return "".join(",".join(map(str, row)) + "\n" for row in sorted(rows))


def save_audio(path: Path, audio: Floats, rate: int, peak: float) -> None:
    """Scale it in place to that peak, where full scale is 1, and write it."""
    audio *= np.float32(peak / max(np.abs(audio).max(), 1e-9))
    save_blocks(path, [audio], audio.shape, rate)


def save_blocks(path: Path, blocks: Iterable[Floats], shape: tuple[int, ...], rate: int) -> None:
    """`shape` is the (channels, samples) of all the blocks together."""
    channels, samples = shape
    form = "RF64" if channels * samples * 3 > 2**31 else "WAV"
    try:
        with soundfile.SoundFile(path, "w", rate, channels, "PCM_24", format=form) as file:
            for block in blocks:
                file.write(block.T)
    except soundfile.LibsndfileError as error:
        problem = f"{path} could not be written: {error.error_string}"
        raise AsdlError(f"{problem} Free some space.") from None


def is_made(out: Path, heading: str) -> bool:
    """Whether `out` holds this very simulation. Anything else there is refused."""
    if (out / MANIFEST).is_file() and (out / MANIFEST).read_bytes().startswith(heading.encode()):
        return True
    if out.is_file() or real_contents(out):
        raise AsdlError(f"{out} already holds something else. Give --out a new or empty folder.")
    return False


@contextmanager
def building(out: Path) -> Iterator[Path]:
    out = out.resolve()
    with (
        claimed(out / MANIFEST, overwrite=False),
        tempfile.TemporaryDirectory(prefix=f".{out.name}.", dir=out.parent) as folder,
    ):
        work = Path(folder)
        for name in ("audio", "labels"):
            (work / name).mkdir()
        yield work
        for name in ("audio", "labels", MANIFEST):
            shutil.move(work / name, out / name)
