"""What users type to choose features, channels, microphone subsets and SNRs."""

import math
import re
import shlex
from collections.abc import Iterable, Mapping, Sequence

from asdl.features.errors import AsdlError
from asdl.features.geometry import MAX_MICS
from asdl.features.planes import Subset
from asdl.features.registry import feature_name
from asdl.features.settings import Settings
from asdl.pipeline.io.text import plain_number

CLEAN = "clean"
ALL_SNRS = (CLEAN, "40", "30", "20", "10", "0")
NOISE_NAME = re.compile(r"[a-z][a-z0-9_-]{0,31}")
CHANNEL_LIST = re.compile(r"\d{1,4}(\+\d{1,4})+")  # a subset such as 3+5+9
Choices = str | float | Iterable[str | float]  # one value, several, or text with commas


def comma_text(choices: Choices) -> str:
    """As they would be typed on the command line."""
    if isinstance(choices, str) or not isinstance(choices, Iterable):
        return str(choices)
    return ",".join(map(str, choices))


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()] or [""]


def parse_features(text: str, usual: Sequence[str]) -> list[str]:
    """`usual` is what `all` stands for."""
    groups = [usual if item.lower() == "all" else [feature_name(item)] for item in _items(text)]
    return list(dict.fromkeys(name for group in groups for name in group))


def snr_name(snr: str | float) -> str:
    """The one spelling of an SNR: `clean`, its value in dB, or that after a noise, as `fan:5`."""
    noise, colon, level = (part.strip() for part in str(snr).lower().rpartition(":"))
    text = plain_number(level.removesuffix("db"))
    if text == CLEAN and not colon:
        return CLEAN
    is_level = re.fullmatch(r"[-+]?\d+(\.\d*)?", text) and -60 <= float(text) <= 120
    if not is_level or (colon and not NOISE_NAME.fullmatch(noise)):
        raise AsdlError(
            f"{snr!r} is not an SNR. Give clean, a number of dB from -60 to 120, or a noise with "
            "such a number, as in diffuse:10."
        )
    return f"{noise}{colon}{float(text) + 0.0:g}"


def noise_and_level(snr: str) -> tuple[str, float]:
    """The name of an SNR's noise, which is empty for the store's pink noise, and its dB."""
    noise, _, level = snr.rpartition(":")
    return noise, math.inf if snr == CLEAN else float(level)


def ordered_snrs(snrs: Iterable[str]) -> list[str]:
    """Clean, then each noise's falling levels."""

    def rank(snr: str) -> tuple[str, float]:
        noise, level_db = noise_and_level(snr)
        return noise, -level_db

    return sorted(set(snrs), key=rank)


def parse_snrs(text: str) -> list[str]:
    groups = [ALL_SNRS if item.lower() == "all" else [snr_name(item)] for item in _items(text)]
    return ordered_snrs(snr for group in groups for snr in group)


def parse_mics(text: str) -> list[str]:
    """Subset names from, for example, `2..4,8,wide`."""
    names: list[str] = []
    for item in _items(text):
        span = re.fullmatch(r"(\d{1,4})\s*\.\.\s*(\d{1,4})", item)
        if span and int(span[1]) > int(span[2]):
            raise AsdlError(f"--mics {item} is empty. Put the smaller count first.")
        names += map(str, range(int(span[1]), int(span[2]) + 1)) if span else [item]
    return list(dict.fromkeys(names))


def parse_channels(text: str) -> list[int]:
    """A file's channels, counted from 1, from `2..5` or `2,3,5`."""
    channels: list[int] = []
    for item in _items(text):
        span = re.fullmatch(r"(\d{1,4})(?:\s*(?:\.\.|-)\s*(\d{1,4}))?", item)
        if not span or not 1 <= int(span[1]) <= int(span[2] or span[1]):
            raise AsdlError(
                f"{item!r} is not a channel or a rising range. Count from 1, as in 2..5 or 2,3,5."
            )
        channels += range(int(span[1]), int(span[2] or span[1]) + 1)
    if len(set(channels)) < len(channels) or len(channels) > MAX_MICS:
        raise AsdlError(f"{text!r:.60} must list each channel once, and at most {MAX_MICS}.")
    return channels


def find_subset(name: str | int, named: Mapping[str, Subset], settings: Settings) -> Subset:
    """The manifest's subset of that name; or else the first that many channels, or `3+5+9`."""
    text, channels = str(name).strip(), settings.array.channels
    if text in named:
        return named[text]
    if text.isdecimal() and 1 <= int(text) <= channels:
        if int(text) < channels:  # the first few need not be the paper's, nor span what its do
            settings.array.require_positions(f"Choosing {text} of the {channels} microphones")
        return tuple(range(int(text)))
    if CHANNEL_LIST.fullmatch(text):
        subset = tuple(int(channel) - 1 for channel in text.split("+"))
        if len(set(subset) & set(range(channels))) < len(subset):
            raise AsdlError(
                f"The subset {text} must list channels from 1 to {channels}, once each."
            )
        return subset
    choices = "".join(f", or {other}" for other in named if not other.isdecimal())
    raise AsdlError(f"There is no microphone subset {text!r}. Give 1 to {channels}{choices}.")


def subset_name(subset: Subset) -> str:
    """Two or more channels as `find_subset` reads them."""
    return "+".join(str(mic + 1) for mic in subset)


def extract_command(features: str, mics: str, snr: str) -> str:
    return shlex.join(["asdl-extract", "--features", features, "--mics", mics, "--snr", snr])


def command_choices(command: str) -> list[str]:
    """The features, mics and snr that `extract_command` was given."""
    return shlex.split(command)[2::2]
