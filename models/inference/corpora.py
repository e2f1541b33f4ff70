"""A model's setup for a store or a manifest, and their recordings to predict."""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.models.holdings import best_held
from asdl.models.inference.predictor import Predictor
from asdl.models.inference.takes import Take
from asdl.models.locating.setup import Setup
from asdl.models.runs import binding
from asdl.models.runs.checkpoint import cameras_of
from asdl.models.stored import StoredSound
from asdl.models.tasks.registry import task_in, task_of
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.models.tasks.task import Task
from asdl.pipeline.corpus.corpus import Corpus, open_corpus
from asdl.pipeline.corpus.labels import talker
from asdl.pipeline.corpus.selection import find_subset
from asdl.pipeline.store.reader import Store, open_store
from asdl.pipeline.tasks import labels_of


def for_store(predictor: Predictor, store: Store, snr: str, mics: str | None = None) -> Setup:
    if predictor.trained:
        binding.check_salsa(predictor.trained, store)
    setup = _setup(predictor, task_in(store), store.catalog.subsets, store.root, mics)
    if setup is None:
        assert predictor.trained
        return predictor.trained.setup
    if not predictor.trained:
        feature, mics = best_held(
            store, snr, None, mics, predictor.estimator.features_for(store.settings.array)
        )
        setup = replace(setup, feature=feature, mics=mics, subset=store.subset(mics))
    if _suited(predictor, setup) != setup:
        raise AsdlError(
            f"The subset {setup.mics} of {store.root} is too wide for the model {predictor.model}. "
            "Give a narrower --mics, or use the model srp."
        )
    labelling = replace(store.labelling, views=store.views(store.labelled("train")))
    return replace(setup, cameras=cameras_of(labelling))


def for_corpus(predictor: Predictor, corpus: Corpus) -> Setup:
    settings, manifest, labelling = corpus.settings, corpus.manifest, corpus.manifest.labelling
    trained = predictor.trained
    if trained and settings.can_take_transform_of(trained.settings, manifest.field_of_view):
        settings = trained.settings
    task = task_of(settings, labelling)
    setup = _setup(predictor, task, manifest.array.named_subsets, corpus.path, None)
    if setup is None:
        assert trained
        return trained.setup
    # Offsets that the manifest leaves out come from its training labels, as in a store.
    found = (labels_of(corpus, r) for r in manifest.recordings if r.split == "train")
    known = (labels for labels in found if labels is not None)
    views = talker.with_offsets(labelling.views, known, labelling.field_of_view_deg)
    return replace(_suited(predictor, setup), cameras=cameras_of(replace(labelling, views=views)))


def _setup(
    predictor: Predictor, task: Task, subsets: Mapping[str, Subset], source: Path, mics: str | None
) -> Setup | None:
    """Without its cameras. None if the source has just what the run learnt."""
    trained, settings = predictor.trained, task.settings
    if not trained:
        SpeakerTask.require(task.labelling, source, f"The model {predictor.model}")
        return predictor.whole_array(settings)
    trained.task.require(task.labelling, source, "This run")
    changes = binding.differences(trained, task, subsets, mics or trained.mics)
    if not changes:
        return None
    if not predictor.estimator.any_array:
        raise AsdlError(
            f"The run was trained with other settings than {source} has: {changes}. "
            "Use the same array and settings, or train again."
        )
    setup = predictor.whole_array(settings)
    mics = mics or (trained.mics if settings.array == trained.settings.array else setup.mics)
    return replace(setup, mics=mics, subset=find_subset(mics, subsets, settings))


def _suited(predictor: Predictor, setup: Setup) -> Setup:
    """A run keeps all of the array that it learnt."""
    if predictor.trained and predictor.trained.settings.array == setup.settings.array:
        return setup
    return predictor.estimator.suited(setup)


def takes_in(
    predictor: Predictor,
    manifest: str | os.PathLike[str] | None,
    store: str | os.PathLike[str] | None,
    split: str | None,
    snr: str,
) -> list[Take]:
    """Of the manifest if there is one, and else of the store."""
    if manifest:
        corpus = open_corpus(Path(manifest))
        setup, listed = for_corpus(predictor, corpus), corpus.manifest.recordings
        takes = [Take(r.id, setup, corpus.audio[r.id]) for r in listed if split in (None, r.split)]
    else:
        opened = open_store(store or "")
        setup = for_store(predictor, opened, snr)
        names = [entry.id for entry in opened.recordings if split in (None, entry.split)]
        takes = [Take(name, setup, StoredSound.of(setup, opened, name, snr)) for name in names]
    if not takes:
        raise AsdlError(f"There are no {split} recordings. Choose another --split.")
    return takes
