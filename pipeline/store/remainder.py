"""Work out what a store's requests become when features, SNRs or recordings are removed."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache

from asdl.features.errors import AsdlError
from asdl.features.planes import Plane
from asdl.features.registry import present_plane
from asdl.pipeline.corpus import selection
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import Demand, Planes, Request
from asdl.pipeline.store.stopped import Unwanted
from asdl.pipeline.tasks import CORPUS_TASKS

FeatureSet = tuple[str, str]  # a feature and a microphone subset


class Remainder:
    """A removed feature's planes stay if another that the store holds whole needs them.

    The others are those that `all` means or that a request named, for the subsets of the requests.
    """

    def __init__(self, store: Store, unwanted: Unwanted) -> None:
        self._store, self._unwanted = store, unwanted
        self._usual = CORPUS_TASKS[store.labelling.task].usual_features(store.settings.array)
        self._planes_of = cache(self._find_planes)
        self._others = cache(self._find_others)
        commands = [self._parsed(request.command) for request in store.requests]
        self._subsets = list(dict.fromkeys(name for _, mics, _ in commands for name in mics))
        named = dict.fromkeys([*self._usual, *(name for some, _, _ in commands for name in some)])
        self._other_features = [name for name in named if name not in unwanted.features]
        self._named_planes = {
            plane
            for feature in unwanted.features
            for mics in self._subsets
            for plane in self._planes_of(feature, mics)
        }
        self.kept_planes = cache(self._keep)

    def sharers(self) -> list[str]:
        """The features for which some planes of the unwanted ones stay."""
        others = (item for snr in self._store.snrs for item in self._others(snr).items())
        return list(dict.fromkeys(f for (f, _), planes in others if planes & self._named_planes))

    def requests(self) -> list[Request]:
        """Those that have demands left."""
        left = []
        for request in self._store.requests:
            demands = [kept for demand in request.demands for kept in self._demands(demand)]
            if demands and demands != request.demands:
                left.append(Request(self._command(request, demands), request.versions, demands))
            elif demands:
                left.append(request)
        return left

    def _keep(self, planes: Planes, snr: str) -> Planes:
        if snr in self._unwanted.snrs:
            return ()
        if not self._named_planes:
            return planes
        dropped = self._named_planes.difference(*self._others(snr).values())
        return tuple(plane for plane in planes if present_plane(plane) not in dropped)

    def _demands(self, demand: Demand) -> Iterator[Demand]:
        names = tuple(name for name in demand.recordings if name not in self._unwanted.recordings)
        snrs_of: dict[Planes, list[str]] = {}
        for snr in demand.snrs:
            snrs_of.setdefault(self.kept_planes(demand.planes, snr), []).append(snr)
        for planes, snrs in snrs_of.items():
            if planes and names:
                yield Demand(planes, tuple(snrs), names)

    def _command(self, request: Request, demands: list[Demand]) -> str:
        """One that would repair what is left, and not bring back the rest."""
        features, mics, snrs = self._parsed(request.command)
        features = [name for name in features if name not in self._unwanted.features]
        mics = mics if features else []
        snrs = [snr for snr in snrs if snr not in self._unwanted.snrs]
        if self._named_planes:
            uncovered = {present_plane(plane) for demand in demands for plane in demand.planes}
            uncovered = uncovered.difference(
                *(self._planes_of(f, m) for f in features for m in mics)
            )
            for (feature, subset), planes in (i for s in snrs for i in self._others(s).items()):
                if planes & uncovered:
                    features, mics = [*features, feature], [*mics, subset]
                    uncovered -= planes
        lists = (",".join(dict.fromkeys(names)) for names in (features, mics, snrs))
        return selection.extract_command(*lists)

    def _parsed(self, command: str) -> tuple[list[str], list[str], list[str]]:
        """Its features, microphone subsets and SNRs."""
        features, mics, snrs = selection.command_choices(command)
        names = selection.parse_features(features, self._usual)
        return names, selection.parse_mics(mics), selection.parse_snrs(snrs)

    def _find_planes(self, feature: str, mics: str) -> set[Plane]:
        with suppress(AsdlError):  # too few microphones for it, or a subset that has lost its name
            return set(self._store.planes(feature, mics))
        return set()

    def _find_others(self, snr: str) -> dict[FeatureSet, set[Plane]]:
        demands = (d for r in self._store.requests for d in r.demands if snr in d.snrs)
        held = {present_plane(plane) for demand in demands for plane in demand.planes}
        return {
            (feature, mics): planes
            for feature in self._other_features
            for mics in self._subsets
            if (planes := self._planes_of(feature, mics)) <= held
        }
