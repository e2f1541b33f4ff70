"""Which feature sets, for which microphone subsets, some planes make up."""

from collections import defaultdict
from collections.abc import Mapping, Set

from asdl.features.planes import Feature, Plane, Subset
from asdl.features.registry import FEATURES, feature_names, find_feature
from asdl.features.sets import beams


def features_in(planes: Set[Plane], subsets: Mapping[str, Subset]) -> dict[str, list[str]]:
    """For each feature set, the names of the subsets for which all of its planes are there."""
    kinds = {plane.kind for plane in planes}
    held: dict[str, list[str]] = defaultdict(list)
    for name in feature_names():
        feature = find_feature(name)
        if name in FEATURES and not _kinds_of(feature) <= kinds:
            continue
        if found := _subsets_held(feature, planes, subsets):
            held[name] = found
    for name, subset_name in _unnamed_beams(planes, subsets, held):
        held[name].append(subset_name)
    return dict(held)


def _kinds_of(feature: Feature) -> set[str]:
    """A built-in feature has the same kinds of plane for any subset."""
    return {plane.kind for plane in feature.planes(tuple(range(feature.min_mics)))}


def _subsets_held(feature: Feature, planes: Set[Plane], subsets: Mapping[str, Subset]) -> list[str]:
    longest = max(map(len, subsets.values()))
    leading = _leading_mics_held(feature, planes, longest) if feature.nested else 0

    def is_held(subset: Subset) -> bool:
        if feature.nested and subset == tuple(range(len(subset))):
            return len(subset) <= leading
        return all(plane in planes for plane in feature.planes(subset))

    return [name for name, s in subsets.items() if len(s) >= feature.min_mics and is_held(s)]


def _leading_mics_held(feature: Feature, planes: Set[Plane], most: int) -> int:
    """The count doubles, so the work is in proportion to the planes that are there."""
    count = feature.min_mics
    while True:
        if missing := [p for p in feature.planes(tuple(range(count))) if p not in planes]:
            return min(max(plane.mics) for plane in missing)
        if count >= most:
            return count
        count = min(2 * count, most)


def _unnamed_beams(
    planes: Set[Plane], subsets: Mapping[str, Subset], held: Mapping[str, list[str]]
) -> list[tuple[str, str]]:
    """The feature and subset of beams at azimuths that no feature in `held` accounts for."""
    looks = dict(beams.looks(sorted(plane for plane in planes if plane.kind == "beam")))
    others = {name: find_feature(name) for name in held if not find_feature(name).nested}
    found = []
    for subset_name, subset in subsets.items():
        if subset not in looks:
            continue
        named = {
            plane.azimuth_deg
            for name, feature in others.items()
            if subset_name in held[name]
            for plane in feature.planes(subset)
        }
        if not named.issuperset(looks[subset]):
            found.append((beams.steered_name(looks[subset]), subset_name))
    return found
