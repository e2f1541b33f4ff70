"""Choose among what a store holds, when the user has not; and refuse what cannot be used."""

from collections.abc import Iterable, Sequence

from asdl.features.errors import AsdlError
from asdl.models.tasks.registry import task_in
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.store.reader import Store


def best_held(
    store: Store, snr: str, feature: str | None, mics: str | None, among: Sequence[str] = ()
) -> tuple[str, str]:
    """A feature and subset. What is not given is the best that the store has, or the usual."""
    if feature and mics:
        return feature, mics
    held = store.holdings(snr)

    def size(name: str) -> int:
        return len(store.subset(name))

    def widest(name: str) -> int:
        return max(map(size, held.get(name, [])), default=0)

    if not feature:
        choices = sorted(among, key=widest, reverse=True) or [*task_in(store).best_features, *held]
        fitting = (name for name in choices if name in held and (not mics or mics in held[name]))
        feature = next(fitting, choices[0])
    whole_array = str(store.settings.array.channels)
    return feature, mics or max(held.get(feature, [whole_array]), key=size)


def refuse_overlap(store: Store, recordings: Iterable[str], user: str) -> None:
    """`user` names what has one position for each frame."""
    for name in recordings:
        if store.entry(name).talkers > 1 and (labels := store.labels(name)) is not None:
            seconds = (talker.counts(labels) > 1).argmax() / float(store.settings.fps)
            raise AsdlError(
                f"Talkers overlap in recording {name!r} of {store.root}, first at {seconds:.2f} s, "
                f"and {user} takes one at a time. Use the model steered; or leave such "
                "recordings, or such frames of a frame table, unlabelled and extract again."
            )
