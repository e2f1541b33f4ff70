"""The feature sets, and the kinds of plane that they are made of."""

from functools import partial

from asdl.features import beams, gcc, logmel, magphase, salsa
from asdl.features.errors import AsdlError
from asdl.features.planes import Feature, Kind, Plane, Scaling, Subset
from asdl.features.settings import Settings

KINDS = {
    "logmel": Kind(logmel.prepare, Scaling.PER_BIN),
    "power": Kind(magphase.prepare, Scaling.PER_BIN),
    "phase": Kind(magphase.prepare, Scaling.WHOLE),
    "gcc": Kind(gcc.prepare, Scaling.WHOLE),
    "ipd": Kind(salsa.prepare, Scaling.WHOLE),
    "nipd": Kind(salsa.prepare, Scaling.WHOLE),
    "beam": Kind(beams.prepare, Scaling.PER_BIN),
}

FEATURES = {
    "logmel": Feature(logmel.logmel, min_mics=1),
    "magphase": Feature(magphase.magphase, min_mics=1),
    "gcc-ref": Feature(gcc.gcc_ref),
    "gcc": Feature(gcc.gcc),
    "salsa-ipd": Feature(partial(salsa.salsa, "ipd")),
    "salsa-lite": Feature(partial(salsa.salsa, "nipd")),
    "bf3": beams.feature(beams.BF3),
    "bf7": beams.feature(beams.BF7),
    "bf15": beams.feature(beams.BF15),
}


def feature_name(text: str) -> str:
    """The registered spelling of a feature's name."""
    name = text.strip().lower().replace("_", "-")
    if name not in FEATURES:
        raise AsdlError(f"There is no feature {text!r}. Choose from {', '.join(FEATURES)}.")
    return name


def planes_of(feature: str, subset: Subset, settings: Settings) -> list[Plane]:
    """A feature's channels, in order, for some microphones."""
    found = FEATURES[feature_name(feature)]
    if len(subset) < found.min_mics:
        usable = [name for name, other in FEATURES.items() if other.min_mics <= len(subset)]
        raise AsdlError(
            f"{feature} needs at least {found.min_mics} microphones, not {len(subset)}. "
            f"Use more, or one of {', '.join(usable)}."
        )
    found.require(settings, feature)
    return found.planes(subset)
