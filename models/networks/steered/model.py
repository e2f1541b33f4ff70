"""The steered network with its recipe. The epochs and rate are those for fine-tuning."""

from asdl.models.locating.steered.runtime import shipped_weights
from asdl.models.network import Model
from asdl.models.networks.steered.clips import SubsetClips
from asdl.models.networks.steered.muon import Muon
from asdl.models.networks.steered.network import SteeredNetwork

STEERED = Model(
    build=lambda shape: SteeredNetwork(),
    epochs=15,
    rate=3e-3,
    features=("magphase",),
    augment=True,
    any_array=True,
    weight_decay=0.02,
    optimiser=Muon,
    sampler=SubsetClips,
    shipped_weights=shipped_weights,
    earlier=(lambda shape: SteeredNetwork(is_first=True),),
)
