"""Choose an extraction's recipe: the store's own if it still serves, or else a new one."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from asdl.features.errors import AsdlError
from asdl.features.settings import Settings
from asdl.pipeline.corpus import Corpus
from asdl.pipeline.directions import Directions
from asdl.pipeline.manifest import beside
from asdl.pipeline.progress import say
from asdl.pipeline.store import records
from asdl.pipeline.store.records import Recipe
from asdl.pipeline.store.writer import Contents


def choose_recipe(
    store: Path,
    found: Contents,
    corpus: Corpus,
    directions: Directions,
    options: dict[str, Any],
    *,
    overwrite: bool,
) -> Recipe:
    """`options` are the dtype, seed and noise. Those that are None stay as the store has them."""
    given = {name: value for name, value in options.items() if value is not None}
    if given.get("noise") == "diffuse":
        corpus.settings.require_positions("Diffuse noise")
    old, manifest, rate = found.recipe, corpus.manifest, corpus.settings.sample_rate
    if old is None:
        return Recipe(_new_settings(corpus, directions), **given)
    keeps_band = manifest.band or found.catalog is None or found.catalog.band_measured
    band = old.settings.band_hz if keeps_band else corpus.measured_band()
    settings = manifest.settings(rate, band)
    if settings.is_met_by(old.settings):
        settings = old.settings
    wanted = replace(old, settings=settings, **given)
    if wanted == old:
        fault = _unheard_audio(settings) or _cropped_labels(settings, corpus, directions)
    else:
        changes = records.differences(old.to_plain(), wanted.to_plain())
        fault = f"was made with other settings: {changes}"
    if fault is None:
        return old
    if not overwrite:
        raise AsdlError(
            f"{store} {fault}. Give another --store, or add --overwrite to delete this one's "
            "features and start again."
        )
    return replace(wanted, settings=_new_settings(corpus, directions), format=records.FORMAT)


def _new_settings(corpus: Corpus, directions: Directions) -> Settings:
    """They follow from the whole corpus, so that parts agree on them."""
    manifest, rate = corpus.manifest, corpus.settings.sample_rate
    narrow = manifest.settings(rate, None if manifest.band else corpus.measured_band())
    if not manifest.band:
        top_hz = narrow.band_hz[1]
        extent = "is empty above" if top_hz < rate / 2 else "reaches"
        say(f"The spectrum {extent} {top_hz:.0f} Hz, so GCC-PHAT uses the band up to there.")
    azimuths = np.concatenate([directions.labelled, directions.viewed])
    settings = narrow.widened_for(azimuths, manifest.array.aperture)
    if settings != narrow:
        say(
            f"The labels or views reach beyond the field of view, so there are {settings.width} "
            f"lags and not {narrow.width}."
        )
    return settings


def _unheard_audio(settings: Settings) -> str | None:
    if settings.hop <= settings.window:
        return None
    return (
        f"has a window of {settings.window} samples and a hop of {float(settings.hop):g}, so the "
        "audio between its frames was never heard; a new store has a longer window"
    )


def _cropped_labels(settings: Settings, corpus: Corpus, directions: Directions) -> str | None:
    aperture_m = corpus.manifest.array.aperture
    if settings.holds_azimuths(directions.labelled, aperture_m):
        return None
    for recording in corpus.manifest.recordings:
        labels = corpus.labels(recording)
        if labels is None:
            continue
        azimuths = Directions.gather([labels], directions.views, settings).labelled
        if not settings.holds_azimuths(azimuths, aperture_m):
            lags = settings.max_lags(azimuths, aperture_m)
            return (
                f"holds lags up to {settings.width // 2 - 1}, but "
                f"{beside(corpus.path, str(recording.labels))} has a talker at "
                f"{azimuths[lags.argmax()]:.1f}°, whose lag is {lags.max():.1f}; a new store is "
                "made wide enough"
            )
    return None
