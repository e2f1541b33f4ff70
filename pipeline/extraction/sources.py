"""Bring what a store knows of each recording's audio and noises up to date with the files."""

from dataclasses import replace
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.liveness import check_reference
from asdl.pipeline.corpus.selection import CLEAN, noise_and_level
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.extraction.mixing import AddedNoise, mismatch_of
from asdl.pipeline.extraction.noises import NamedNoise, find_noise
from asdl.pipeline.extraction.survey import Surveyed, noise_powers, survey
from asdl.pipeline.store import writer
from asdl.pipeline.store.records import Catalog, Source
from asdl.pipeline.store.wanted import Wanted

_SILENT_POWER = 1e-6  # 60 dB below a clip's mean


class Sources:
    """`known` has the recordings that the store has taken in, and those surveyed since."""

    def __init__(
        self, root: Path, corpus: Corpus, catalog: Catalog, wanted: Wanted, *, is_new: bool
    ) -> None:
        self._root, self._corpus, self._catalog, self._wanted = root, corpus, catalog, wanted
        stored = [] if is_new else (writer.known_source(root, name) for name in corpus.audio)
        self.known = {source.id: source for source in stored if source}
        asked = {noise_and_level(snr)[0] for snr in wanted.snrs if snr != CLEAN}
        self._noise_names = sorted(asked)
        self._noise_files = [find_noise(corpus, name) for name in self._noise_names if name]
        self.noises: dict[str, NamedNoise] = {}
        self.changed: list[str] = []  # recordings whose audio is not what the store took in
        self.changed_draws: list[tuple[str, str]] = []  # a recording and a noise

    def added_noise(self, recording: str, noise: str) -> AddedNoise:
        entry, recipe = self._catalog.entries[recording], self._catalog.recipe
        if noise:
            return self.noises[noise].added_to(entry, recipe)
        return AddedNoise.usual(recipe, recording, entry.samples)

    def survey_audio(
        self, mine: set[str], also: set[str], workers: Workers, *, overwrite: bool
    ) -> dict[str, Surveyed]:
        """Read those of `mine` that are new or may have changed, and `also` whatever they are."""
        audio, recipe = self._corpus.audio, self._catalog.recipe
        stamps = {name: source.stamp for name, source in self.known.items()}
        unknown = {name for name in mine if stamps.get(name) != audio[name].stamp}
        read = {name: audio[name] for name in audio if name in unknown or name in also}
        surveyed = survey(read, recipe, workers, with_band_check=self._catalog.band_measured)
        for name in sorted(unknown):
            found, old = surveyed[name], self.known.get(name)
            for reference in self._wanted.references:
                channel = audio[name].channel_name(reference)
                check_reference(channel, reference, found.channel_powers)
            if old and old.digest == found.digest:
                self.known[name] = replace(old, stamp=audio[name].stamp)
                continue
            if old and not overwrite:
                raise AsdlError(
                    f"{audio[name].paths[0]} has changed since {self._root} took in recording "
                    f"{name!r}. Add --overwrite to compute changed recordings again."
                )
            if old:
                self.changed.append(name)
            power = found.power(mismatch_of(recipe, name).gains)
            stamp = audio[name].stamp
            self.known[name] = Source(name, audio[name].samples, found.digest, stamp, power, None)
        return surveyed

    def survey_noises(self, mine: set[str], workers: Workers, *, overwrite: bool) -> None:
        """Measure the power of each draw that the store lacks."""
        for files in self._noise_files:
            self.noises[files.name] = files.surveyed(self._root, self._catalog.recipe, workers)
            self._drop_changed_draws(self.noises[files.name], overwrite=overwrite)
        unmeasured = {
            (recording, noise): self.added_noise(recording, noise)
            for recording in sorted(mine)
            for noise in self._noise_names
            if not self.known[recording].power_of(noise)
        }
        powers = noise_powers(list(unmeasured.values()), workers)
        for (recording, noise), power in zip(unmeasured, powers, strict=True):
            source = self.known[recording]
            if not noise:
                self.known[recording] = replace(source, noise_power=power)
                continue
            if power < _SILENT_POWER:
                raise AsdlError(
                    f"The stretch of {self.noises[noise].folder} that was drawn for recording "
                    f"{recording!r} is silent. Cut the long silences out of its clips."
                )
            draw = self.noises[noise].draw_for(self._catalog.entries[recording], power)
            self.known[recording] = replace(source, draws=(*source.draws, draw))

    def _drop_changed_draws(self, noise: NamedNoise, *, overwrite: bool) -> None:
        """In the whole corpus, since a new division of the clips must not stand beside an old."""
        name = noise.record.name
        for recording, source in self.known.items():
            old, new = source.draw_of(name), noise.draw_for(self._catalog.entries[recording])
            if old is None or old.is_of(new):
                continue
            if not overwrite:
                change = f"The noise {name} has changed"
                if old.digest == new.digest:
                    change = f"The split has changed from {old.split} to {new.split}"
                raise AsdlError(
                    f"{change} since {self._root} added {name} to recording {recording!r}. Add "
                    "--overwrite to compute that again."
                )
            self.changed_draws.append((recording, name))
            others = tuple(draw for draw in source.draws if draw != old)
            self.known[recording] = replace(source, draws=others)
