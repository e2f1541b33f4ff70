"""The estimators that `--model` names. They need no training, and suit any array."""

from asdl.models.locating.estimator import Estimator
from asdl.models.locating.music import Music
from asdl.models.locating.srp import Srp
from asdl.models.locating.steered.estimator import Steered

ESTIMATORS: dict[str, type[Estimator]] = {
    "steered": Steered,
    "srp": Srp,
    "music": Music,
}
