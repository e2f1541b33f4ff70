"""The faults that the monitor of channels finds, in words."""

from collections.abc import Sequence

import numpy as np

from asdl.features.monitor.condition import Fault
from asdl.features.monitor.stretches import Stretch
from asdl.pipeline.checks.findings import channel_words

_MOST_SPANS = 3
_OF_ONE_AND_OF_SEVERAL = {
    "dead": ("is dead", "are dead"),
    "duplicated": ("", "carry the same signal"),
    "inverted": ("is inverted", "are inverted"),
    "unsynchronised": ("is out of step with the rest", "are out of step with the rest"),
    "drifting": ("drifts against the rest", "drift against the rest"),
}
_OF_THE_ARRAY = {
    "coincident": "the sound reaches every channel at once",
    "slipped": "the channels change their order",
    "geometry": "the audio does not agree with the stated geometry",
    "unbalanced": "the channels' levels are not those of the stated ambisonics",
}
REMEDIES = {
    "dead": "Check the cables and gains.",
    "duplicated": "Check the recorder's routing, and give each microphone's own channel.",
    "inverted": "Multiply by -1, or swap the wires.",
    "unsynchronised": "Record on one clock, and pick microphones only, not a processed signal.",
    "drifting": "Record all channels on one clock.",
    "coincident": "Give spaced microphones, not a mix, a coincident pair or B-format, and check "
    "the array's unit. A source straight overhead does this too.",
    "slipped": "Restart the device, and look for overruns in its recorder.",
    "geometry": "Check the channels' order, and the array's size and unit, as with `asdl check`.",
    "unbalanced": "Check which of ambix and fuma it is. Convert A-format or N3D to one first.",
}


def fault_words(fault: Fault, numbers: Sequence[int]) -> str:
    """A clause. `numbers` are the monitored channels as the user counts them."""
    if not fault.channels:
        return _OF_THE_ARRAY[fault.kind]
    named = channel_words([numbers[channel] - 1 for channel in fault.channels])
    return f"{named} {_OF_ONE_AND_OF_SEVERAL[fault.kind][len(fault.channels) > 1]}"


def span_words(stretches: Sequence[Stretch], samples: int, sample_rate: int) -> str:
    """When some of a recording's stretches are."""
    starts, stops = [one.start for one in stretches], [one.stop for one in stretches]
    spans = np.setxor1d(starts, stops).reshape(-1, 2).tolist()  # those that touch become one
    if spans == [[0, samples]]:
        return "throughout"
    listed = [f"from {a / sample_rate:.1f} to {b / sample_rate:.1f} s" for a, b in spans]
    if len(listed) > _MOST_SPANS:
        listed[_MOST_SPANS - 1 :] = [f"{len(listed) - _MOST_SPANS + 1} times more"]
    return " and ".join(listed)
