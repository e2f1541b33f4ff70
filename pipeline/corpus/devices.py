"""Arrays that can be bought: where their microphones are, and which channels carry them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from asdl.features.arrays import Doubles
from asdl.features.errors import AsdlError
from asdl.features.geometry import direction
from asdl.features.mic_array import SPHERE, MicArray
from asdl.pipeline.messages import counted


@dataclass(frozen=True, eq=False)
class Device:
    name: str
    title: str
    mics_mm: Doubles  # (microphone, xyz). A flat board lies face up.
    channels: int  # of a full recording
    zero: str  # where azimuth 0 is
    source: str
    first_mic: int = 1  # its channel, from 1. The other microphones follow it.
    body: str | None = None
    if_fewer: str = "It was probably recorded with too few channels, or mixed down."

    @property
    def mic_channels(self) -> list[int]:
        return list(range(self.first_mic, self.first_mic + len(self.mics_mm)))

    def array(self, speed_of_sound: float, overhead: bool = False) -> MicArray:
        """A flat board hangs face down, which reverses its ring as seen from above."""
        positions = (self.mics_mm / 1000).round(6)
        is_board = positions[:, 0].any() and not positions[:, 2].any()
        if overhead and is_board:
            positions[:, 1] *= -1
        return MicArray.at(positions, speed_of_sound, self.body)

    def picked(self, source: Path | str, count: int) -> list[int] | None:
        """Which of `count` channels are the microphones, from 1; or None if all of them are."""
        mics = self.mic_channels
        if count == len(mics):
            return None
        if count == self.channels:
            return mics
        extra = f", of which {mics[0]} to {mics[-1]} are" if self.channels > len(mics) else ", all"
        cause = (
            self.if_fewer
            if count < self.channels
            else "It is probably from another device, or has other channels beside these. "
            f"If so, pick the microphones, as with --channels {mics[0]}..{mics[-1]}."
        )
        raise AsdlError(
            f"{source} has {counted(count, 'channel')}, and the array {self.name} records "
            f"{self.channels}{extra} microphones. {cause} `asdl arrays` lists the devices."
        )

    def microphones(self, audio: ArrayLike) -> ArrayLike:
        """A view of their rows. Audio that is not (channels, samples) is left for its reader."""
        samples = np.atleast_2d(audio)
        if samples.ndim > 2 or len(samples) > max(samples.shape[1], self.channels):
            return samples
        picked = self.picked("The audio", len(samples))
        return samples[picked[0] - 1 : picked[-1]] if picked else samples


def stereo(spacing_m: float) -> Device:
    return Device(
        f"stereo:{100 * spacing_m:g}cm",
        "Two microphones, left first",
        np.outer([500, -500], [0, spacing_m, 0]),
        channels=2,
        zero="straight ahead, with channel 1 on the recorder's left",
        source="",
        if_fewer="Mono audio holds no direction: record in stereo, and do not mix down.",
    )


def _ring(count: int, radius_mm: float, first_deg: float, *, clockwise: bool = False) -> Doubles:
    step_deg = (-360 if clockwise else 360) / count
    return radius_mm * direction(first_deg + step_deg * np.arange(count))


def _with_centre(ring: Doubles) -> Doubles:
    return np.vstack([np.zeros(3), ring])


_ODAS = "introlab/odas, config/odaslive/"
_NO_MARK = "; its place on the case is not known"
_FIRMWARE = "Its firmware may give only processed sound: install the one with raw microphones."
# Capsules 1 to 16, and then 17 to 32.
_EM32_AZIMUTHS_DEG = (
    *(0, 32, 0, 328, 0, 45, 69, 45, 0, 315, 291, 315, 91, 90, 90, 89),
    *(180, 212, 180, 148, 180, 225, 249, 225, 180, 135, 111, 135, 269, 270, 270, 271),
)
_EM32_COLATITUDES_DEG = (
    *(69, 90, 111, 90, 32, 55, 90, 125, 148, 125, 90, 55, 21, 58, 121, 159),
    *(69, 90, 111, 90, 32, 55, 90, 125, 148, 125, 90, 55, 21, 58, 122, 159),
)

_ALL = (
    Device(
        "respeaker-usb",
        "ReSpeaker USB Mic Array, or Mic Array v2.0",
        _ring(4, 32, 45),  # ODAS has the first at 180°
        channels=6,
        first_mic=2,
        zero=f"midway between channels 5 and 2{_NO_MARK}",
        source="respeaker/usb_4_mic_array, odas.cfg; turned to the labels of "
        "BrownsugarZeer/Multi_SSL",
        if_fewer=_FIRMWARE,
    ),
    Device(
        "respeaker-xvf3800",
        "ReSpeaker XVF3800 USB 4-Mic Array",
        _ring(4, 33 * 2**0.5, -45),
        channels=6,
        first_mic=3,
        zero=f"midway between channels 3 and 4{_NO_MARK}",
        source="respeaker/reSpeaker_XVF3800_USB_4MIC_ARRAY, the manual of xvf_host.py",
        if_fewer=_FIRMWARE,
    ),
    Device(
        "respeaker-4-hat",
        "ReSpeaker 4-Mic Array for Raspberry Pi",
        _ring(4, 40.5, 180, clockwise=True),
        channels=4,
        zero=f"towards channel 3{_NO_MARK}",
        source=f"{_ODAS}respeaker_4_mic_array.cfg",
    ),
    Device(
        "respeaker-6-hat",
        "ReSpeaker 6-Mic Circular Array for Raspberry Pi",
        _ring(6, 46.3, 120),
        channels=8,
        zero=f"towards channel 5{_NO_MARK}",
        source=f"{_ODAS}respeaker_6_mic_array.cfg",
    ),
    Device(
        "respeaker-7",
        "ReSpeaker Mic Array v1, with 6 + 1 microphones",
        _with_centre(_ring(6, 32, 120)),
        channels=8,
        zero=f"towards channel 6{_NO_MARK}",
        source=f"{_ODAS}respeaker.cfg",
        if_fewer=_FIRMWARE,
    ),
    Device(
        "uma-8",
        "miniDSP UMA-8",
        _with_centre(_ring(6, 43, 90, clockwise=True)),
        channels=8,
        zero=f"midway between channels 3 and 4{_NO_MARK}",
        source=f"{_ODAS}minidsp.cfg",
        if_fewer=_FIRMWARE,
    ),
    Device(
        "matrix-creator",
        "MATRIX Creator",
        _ring(8, 52.5, -67.5, clockwise=True),
        channels=8,
        zero=f"midway between channels 7 and 8{_NO_MARK}",
        source=f"matrix-io/matrix-creator-hal, and {_ODAS}matrix_creator.cfg",
    ),
    Device(
        "matrix-voice",
        "MATRIX Voice",
        _with_centre(_ring(7, 38.3, 174.64, clockwise=True)),
        channels=8,
        zero=f"20° clockwise from channel 5{_NO_MARK}",
        source=f"{_ODAS}matrix_voice.cfg",
    ),
    Device(
        "ps-eye",
        "PlayStation Eye",
        np.outer([-30.0, 10, -10, 30], [0, 1, 0]),
        channels=4,
        zero="where the camera looks, with channel 1 on its right",
        source=f"{_ODAS}pseye.cfg",
    ),
    Device(
        "eigenmike",
        "mh acoustics Eigenmike em32",
        42 * direction(_EM32_AZIMUTHS_DEG, np.subtract(90, _EM32_COLATITUDES_DEG)),
        channels=32,
        body=SPHERE,
        zero="in line with the logo on the shaft, between channels 1 and 3",
        source="the table in mh acoustics' release notes, as the ITA-Toolbox and the Ambisonic "
        "Decoder Toolbox give it",
        if_fewer="It may have been encoded as ambisonics: then give --array ambix --channels 1..4.",
    ),
)
DEVICES = {device.name: device for device in _ALL}
