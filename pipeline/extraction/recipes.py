"""Choose an extraction's recipe: the store's own if it still serves, or else a new one."""

import shlex
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asdl.features.errors import AsdlError
from asdl.features.settings import Settings
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.manifest import beside
from asdl.pipeline.extraction.coverage import Directions
from asdl.pipeline.messages import log
from asdl.pipeline.store import records
from asdl.pipeline.store.records import Recipe
from asdl.pipeline.store.writer import Contents, conversion_command
from asdl.pipeline.tasks import labels_of


def choose_recipe(
    store: Path,
    found: Contents,
    corpus: Corpus,
    directions: Directions,
    given: dict[str, Any],
    *,
    overwrite: bool,
) -> Recipe:
    """`given` has some of the recipe's own fields. The others stay as the store has them."""
    if given.get("noise") == "diffuse":
        corpus.settings.array.require_model("Diffuse noise")
    if given.get("position_error_m") and corpus.settings.array.ambisonic:
        raise AsdlError("Ambisonic channels have no positions. Leave out --position-error.")
    old, manifest, rate = found.recipe, corpus.manifest, corpus.settings.transform.sample_rate
    if old is None:
        settings = _new_settings(corpus, directions)
        return Recipe(settings, manifest.task, manifest.field_of_view, **given).for_new_store()
    keeps_band = manifest.band or found.catalog is None or found.catalog.band_measured
    band = old.settings.transform.band_hz if keeps_band else corpus.measured_band()
    settings = manifest.settings(rate, band)
    needed_width = settings.width
    if settings.is_met_by(old.settings) and manifest.transform.allows(old.settings.transform):
        needed_width = _widened(settings, directions).width
        # The manifest's measurements are the same as the store's, and can repair those.
        array = replace(old.settings.array, body=settings.array.body)
        settings = replace(old.settings, array=array)
    task, view_deg = manifest.task, manifest.field_of_view
    wanted = replace(old, settings=settings, task=task, field_of_view_deg=view_deg, **given)
    if wanted == old:
        fault = _gaps_between_frames(settings) or _cropped_labels(settings, corpus, directions)
    else:
        changes = records.differences(old.to_plain(), wanted.to_plain())
        fault = f"was made with other settings: {changes}"
    if fault is None and old.format == 1:
        raise AsdlError(
            f"{store} has format 1, which is read but not added to. Convert it, and extract into "
            f"the copy: {conversion_command(store)} --store {shlex.quote(str(store))}"
        )
    if fault is None:
        if needed_width < settings.width:
            log.warning(
                f"{store} keeps its width of {settings.width} and its window of "
                f"{settings.transform.window}. For this manifest's width of {needed_width}, give "
                "another --store."
            )
        return wanted
    if not overwrite:
        raise AsdlError(
            f"{store} {fault}. Give another --store, or add --overwrite to delete this one's "
            "features and start again."
        )
    return replace(wanted, settings=_new_settings(corpus, directions)).for_new_store()


def _new_settings(corpus: Corpus, directions: Directions) -> Settings:
    """They follow from the whole corpus, so that parts agree on them."""
    manifest, rate = corpus.manifest, corpus.settings.transform.sample_rate
    narrow = manifest.settings(rate, None if manifest.band else corpus.measured_band())
    if not manifest.band:
        top_hz = narrow.transform.band_hz[1]
        extent = "is empty above" if top_hz < rate / 2 else "reaches"
        log.info(f"The spectrum {extent} {top_hz:.0f} Hz, so GCC-PHAT uses the band up to there.")
    settings = _widened(narrow, directions)
    if not manifest.transform.allows(settings.transform):
        needs = f"a width of {settings.width}"
        if manifest.transform.window not in (None, settings.transform.window):
            needs += f" and a window over {settings.transform.n_fft // 2}"
        raise AsdlError(
            f"{corpus.path}: the labels or views reach beyond the field of view, and their lags "
            f"need {needs}. Give that under `transform`, or leave the section out."
        )
    if settings != narrow:
        log.info(
            f"The labels or views reach beyond the field of view, so there are {settings.width} "
            f"lags and not {narrow.width}."
        )
    return settings


def _widened(settings: Settings, directions: Directions) -> Settings:
    return settings.widened_for(np.concatenate([directions.labelled, directions.viewed]))


def _gaps_between_frames(settings: Settings) -> str | None:
    hop, window = settings.transform.hop, settings.transform.window
    if hop <= window:
        return None
    return (
        f"has a window of {window} samples and a hop of {float(hop):g}, so the audio between its "
        "frames was never heard; a new store has a longer window"
    )


def _cropped_labels(settings: Settings, corpus: Corpus, directions: Directions) -> str | None:
    array, transform = corpus.settings.array, settings.transform
    if transform.holds_delay(array.delays_s(directions.labelled).max(initial=0)):
        return None
    labelling = replace(corpus.manifest.labelling, views=directions.views)
    for recording in corpus.manifest.recordings:
        labels = labels_of(corpus, recording)
        if labels is None:
            continue
        azimuths = Directions.gather([labels], labelling, array).labelled
        delays_s = array.delays_s(azimuths)
        if not transform.holds_delay(delays_s.max(initial=0)):
            remedy = "a new store is made wide enough"
            if corpus.manifest.transform.width:
                remedy += " if `transform` leaves out the width"
            return (
                f"holds lags up to {settings.width // 2 - 1}, but "
                f"{beside(corpus.path, str(recording.labels))} has a talker at "
                f"{azimuths[delays_s.argmax()]:.1f}°, whose lag is "
                f"{delays_s.max() * transform.sample_rate:.1f}; {remedy}"
            )
    return None
