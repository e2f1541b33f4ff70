"""The map of a bare audio file: where a ready-made model, or a run, finds a talker."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from asdl.features.errors import AsdlError
from asdl.models.inference.maps import map_of
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import Take
from asdl.models.locating.recording import locate
from asdl.models.locating.sound import AudioSound
from asdl.models.locating.turns import ONE_PLACE_DEG, turns
from asdl.models.tasks.speaker import plots
from asdl.models.viewer.excerpt import announced
from asdl.pipeline.messages import log

_AHEAD_S = 30  # a fault may be heard this long after it begins


def audio_map(
    predictor: Predictor,
    path: Path,
    take: Take,
    start_s: float,
    seconds: float,
    talkers: int | None,
) -> Figure:
    """An estimator that has no map of its own is drawn over SRP-PHAT's."""
    predictor.check_talkers(talkers, "The map")
    fps, rate = take.setup.fps, take.setup.settings.transform.sample_rate
    first, whole_s = round(start_s * fps), take.content.samples / rate
    frames = range(first, min(first + round(max(seconds, 0.2) * fps), take.frames))
    if not frames:
        raise AsdlError(f"{path} lasts {whole_s:.1f} s. Lower --start.")
    span = frames.start / fps, min(frames.stop / fps, whole_s)
    with take.opened() as sound:
        assert isinstance(sound, AudioSound)
        # From the recording's start, so that faults and talkers are those that `predict` gives.
        sound = replace(sound, samples=min(round((span[1] + _AHEAD_S) * rate), sound.samples))
        located = locate(predictor.estimator, sound, take.source, talkers or 1, mapped=frames)
        if own := located.azimuth_map:
            power, places_deg = np.sqrt(own.probability), own.azimuths_deg
        else:
            audio = located.health.repaired(sound.read)(*(round(s * rate) for s in span))
            srp = map_of(audio, located.setup.settings.array, located.setup.subset, rate, fps)
            power, places_deg = srp.power, srp.azimuth
    for message in located.health.messages:
        log.warning(message)
    title = announced(path.name, span, whole_s)
    scale = "√ probability of a talker" if own else "SRP-PHAT"
    spoken = turns(located.found, fps, ONE_PLACE_DEG)
    shown = [turn for turn in spoken if turn.start_s < span[1] and turn.end_s > span[0]]
    elevations = plots.talkers_elevations(located.found, shown, span, fps)
    figure = plots.direction_map(power, places_deg, None, {}, span, title, scale, elevations)
    plots.draw_turns(figure, located.found, shown, fps)
    return figure
