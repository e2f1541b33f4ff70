"""The map of a bare audio file: where a ready-made model, or a run, finds a talker."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure

from asdl.features import geometry
from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.models.inference import outputs, stepwise, takes
from asdl.models.inference.choice import Choice
from asdl.models.inference.maps import srp_map
from asdl.models.networks.steered.network import SteeredNetwork
from asdl.models.tasks.speaker import plots
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.pipeline.corpus.coordinates import Geometry
from asdl.pipeline.io.audio import Audio


def audio_map(
    choice: Choice,
    path: Path,
    array: Geometry | None,
    channels: Sequence[int] | None,
    start_s: float,
    seconds: float,
) -> Figure:
    """The steered model shows its own beliefs. Any other is drawn over SRP-PHAT's map."""
    [take] = takes.in_files(choice, [path], array, channels)
    checkpoint, audio = take.checkpoint, take.source
    assert isinstance(audio, Audio)
    SpeakerTask.require(checkpoint.labelling, path, "The map")
    settings, rate = checkpoint.settings, audio.sample_rate
    first = round(start_s * rate)
    count = min(round(max(seconds, 0.2) * rate), audio.samples - first)
    if count <= 0:
        raise AsdlError(f"{path} lasts {audio.seconds:.1f} s. Lower --start.")
    network = checkpoint.network(torch.device("cpu"))
    with audio.open() as read_whole:

        def read(start: int, stop: int) -> Floats:
            return read_whole(first + start, first + stop)

        if isinstance(network, SteeredNetwork):
            found = list(stepwise.from_audio(network, settings, checkpoint.subset, read, count))
            azimuth_deg = np.concatenate([beliefs.peak_deg() for beliefs in found])
            confidence = take.trust * np.concatenate([beliefs.confidence for beliefs in found])
            power = np.concatenate([beliefs.azimuth for beliefs in found])
            power = np.sqrt(power * confidence[:, None]).astype(np.float32)
            places_deg, scale = found[0].grid.azimuths_deg, "√ probability of a talker"
        else:
            pieces = outputs.from_audio(network, checkpoint, read, count, take.trust)
            position, confidence = np.concatenate(list(pieces))[:, 0].T
            labelling, subset = checkpoint.labelling, list(checkpoint.subset)
            view_deg, axis_deg = labelling.field_of_view_deg, labelling.views.axes_deg[0]
            azimuth_deg = geometry.azimuth_of(position, view_deg, axis_deg)
            mics, fps = settings.array.positions[subset], float(settings.fps)
            srp = srp_map(read(0, count)[subset], mics=mics, sample_rate=rate, fps=fps)
            power, places_deg, scale = srp.power, srp.azimuth, "SRP-PHAT"
    marks = {f"Talker ({choice.model})": np.where(confidence >= 0.5, azimuth_deg, np.nan)}
    span = first / rate, (first + count) / rate
    return plots.direction_map(power, places_deg, None, marks, span, path.name, scale)
