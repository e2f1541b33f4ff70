"""Rooms as they were measured: a folder of responses, with mics.csv and sources.csv."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator
from scipy import signal

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.coordinates import read_geometry
from asdl.pipeline.corpus.manifest import beside
from asdl.pipeline.io.audio import inspect_audio
from asdl.pipeline.io.tables import DEGREES, find_table
from asdl.pipeline.simulation.room import convolved
from asdl.pipeline.simulation.varied.acoustics import Spot

_LONGEST_S = 10


@dataclass(frozen=True)
class MeasuredRoom:
    """Sources stand only where the loudspeaker stood."""

    azimuths_deg: Doubles
    files: list[Path]
    rate: int
    elevations_deg: Doubles

    def places_deg(self, rng: Generator) -> Doubles:
        return self.azimuths_deg

    def spot(self, azimuth_deg: float, rng: Generator) -> Spot:
        apart_deg = np.abs(geometry.wrapped_deg(self.azimuths_deg - azimuth_deg))
        within_deg = apart_deg.min() + 1 if apart_deg.min() else 0
        return self._spot_of(int(rng.choice(np.flatnonzero(apart_deg <= within_deg))))

    def raised(self, azimuth_deg: float, elevation_deg: float, rng: Generator) -> Spot:
        return self.spot(azimuth_deg, rng)

    def anywhere(self, rng: Generator) -> Spot:
        return self._spot_of(int(rng.integers(len(self.files))))

    def _spot_of(self, response: int) -> Spot:
        azimuth_deg = float(self.azimuths_deg[response])
        across, _, up = geometry.direction(0, self.elevations_deg[response])
        return Spot((azimuth_deg, azimuth_deg), across, up, response=response)

    def walked(self, spot: Spot, seconds: float, rng: Generator) -> Spot:
        return spot

    def hear(self, dry: Floats, spot: Spot, rng: Generator) -> Floats:
        audio = inspect_audio([self.files[spot.response]])
        with audio.open() as read:
            responses = read(0, min(audio.samples, _LONGEST_S * audio.sample_rate))
        responses = signal.resample_poly(responses, self.rate, audio.sample_rate, axis=1)
        sizes = np.abs(responses).max(axis=0)
        if not sizes.any():
            raise AsdlError(f"{audio.paths[0]} is silent. Remove it from sources.csv.")
        arrival = int(np.argmax(sizes > 0.2 * sizes.max()))
        return convolved(dry, responses.astype(np.float32))[:, max(arrival - 16, 0) :]


def read_mics(folder: Path) -> Doubles:
    for name in ("mics.csv", "sources.csv"):
        if not (folder / name).is_file():
            raise AsdlError(
                f"{folder} has no {name}. Give a folder of responses with mics.csv (x, y, z) and "
                "sources.csv (file, azimuth_deg, and any room)."
            )
    return read_geometry(folder / "mics.csv", "m").positions


def read_rooms(folder: Path, mics: int, rate: int) -> list[MeasuredRoom]:
    path = folder / "sources.csv"
    table = find_table(path, (("file", "azimuth"),))
    if table is None or not table.texts("file"):
        raise AsdlError(f"{path} lists no responses. Give it the columns file and azimuth_deg.")
    azimuths_deg = table.filled("azimuth") * table.scale("azimuth", DEGREES)
    table.require(np.abs(azimuths_deg) <= 360, "azimuth", "Give degrees, from -360 to 360.")
    elevations_deg = np.zeros(len(azimuths_deg))
    if "elevation" in table.columns:
        elevations_deg = np.nan_to_num(table.numbers("elevation")) * table.scale(
            "elevation", DEGREES
        )
        table.require(np.abs(elevations_deg) <= 90, "elevation", "Give degrees, from -90 to 90.")
    files = [beside(path, name) for name in table.texts("file")]
    table.require([file.is_file() for file in files], "file", f"Name a file in {folder}.")
    for file in files:
        if (channels := inspect_audio([file]).channels) != mics:
            raise AsdlError(
                f"{file} has {channels} channels, and mics.csv lists {mics} microphones. "
                "Give each microphone one channel."
            )
    rows_of = defaultdict(list)
    rooms = table.identifiers("room") if "room" in table.columns else [""] * len(files)
    for row, room in enumerate(rooms):
        rows_of[room].append(row)
    return [
        MeasuredRoom(azimuths_deg[rows], [files[row] for row in rows], rate, elevations_deg[rows])
        for rows in rows_of.values()
    ]
