"""Listen to a recording before predicting it: for dead channels, its band and a wrong geometry."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from asdl.features.band import spectrum_end_hz
from asdl.features.errors import AsdlError
from asdl.features.grid import LEAST_APERTURE_M, aperture_from_above_m
from asdl.features.stft import Read
from asdl.models.inference.agreement import TOO_FEW, Agreement, loses_sides
from asdl.models.runs.checkpoint import Checkpoint
from asdl.pipeline.corpus.corpus import check_band
from asdl.pipeline.corpus.liveness import check_reference, dead_channels, sampled_powers
from asdl.pipeline.messages import log

MISMATCH_CONFIDENCE = 0.4  # the most confidence that an answer gets if the geometry seems wrong


@dataclass(frozen=True)
class Vetted:
    checkpoint: Checkpoint  # as it suits this recording
    trust: float = 1.0  # what to multiply each confidence by


def vet(
    checkpoint: Checkpoint,
    read: Read,
    samples: int,
    source: str | Path,
    channel_name: Callable[[int], str],
) -> Vetted:
    """A network that learnt one array can only refuse. One that suits any array adapts."""
    powers, settings = sampled_powers(read, samples), checkpoint.settings
    rate, adapts = settings.transform.sample_rate, checkpoint.model.any_array
    correlates = any(plane.kind == "gcc" for plane in checkpoint.shape.planes)
    if correlates:
        end_hz = spectrum_end_hz(read, samples, rate)
        if adapts and end_hz < 0.75 * settings.transform.band_hz[1]:
            settings = settings.with_band((settings.transform.band_hz[0], end_hz))
            checkpoint = replace(checkpoint, settings=settings)
        check_band(source, end_hz, settings)
    if correlates or not adapts:
        reference = checkpoint.subset[0]
        check_reference(channel_name(reference), reference, powers)
    if not adapts:
        return Vetted(checkpoint)
    dead = [checkpoint.subset[n] for n in dead_channels(powers[list(checkpoint.subset)])]
    live = tuple(mic for mic in checkpoint.subset if mic not in dead)
    if dead and aperture_from_above_m(settings.array.positions[list(live)]) < LEAST_APERTURE_M:
        raise AsdlError(
            f"{channel_name(dead[0])} is dead, and the rest give no direction. Check its cable "
            "and gain."
        )
    for mic in dead:
        log.warning(f"{channel_name(mic)} is dead, so it is left out.")
    places = [checkpoint.subset.index(mic) for mic in live]
    if loses_sides(settings.array.positions[list(checkpoint.subset)], places):
        fault: str | None = TOO_FEW
    else:
        agreement = Agreement(settings.array, live, rate)
        for start in range(0, samples, rate):
            if agreement.is_settled:
                break
            agreement.push(read(start, min(start + rate, samples)))
        fault = agreement.fault
    if dead:
        checkpoint = checkpoint.on(settings, checkpoint.labelling, checkpoint.mics, live)
    if fault:
        warn_of(fault, source)
        return Vetted(checkpoint, MISMATCH_CONFIDENCE)
    return Vetted(checkpoint)


def warn_of(fault: str, source: str | Path) -> None:
    log.warning(f"{source} {fault} No confidence will be above {MISMATCH_CONFIDENCE}.")
