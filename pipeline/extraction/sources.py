"""Bring what a store knows of each recording's audio and noises up to date with the files."""

import math
from dataclasses import replace
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.liveness import check_reference
from asdl.pipeline.corpus.selection import CLEAN, noise_and_level
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.extraction.mixing import AddedNoise, mismatch_of
from asdl.pipeline.extraction.noises import NamedNoise, find_noise
from asdl.pipeline.extraction.survey import noise_powers, survey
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

    def survey_audio(self, mine: set[str], workers: Workers, *, overwrite: bool) -> None:
        """Read those of `mine` that are new or may have changed."""
        audio, recipe = self._corpus.audio, self._catalog.recipe
        stamps = {name: source.stamp for name, source in self.known.items()}
        unknown = {name for name in mine if stamps.get(name) != audio[name].stamp}
        if self._noise_names:  # this part's request would bind the converted recordings of others
            unknown |= {name for name, stamp in stamps.items() if not stamp}
        read = {name: audio[name] for name in sorted(unknown)}
        band_of = recipe.settings if self._catalog.band_measured else None
        for name, (digest, found) in survey("Checking audio", read, workers, band_of).items():
            for reference in self._wanted.references:
                channel = audio[name].channel_name(reference)
                check_reference(channel, reference, found.channel_powers)
            power = float((found.channel_powers * mismatch_of(recipe, name).gains ** 2).mean())
            new = Source(name, audio[name].samples, digest, audio[name].stamp, power, None)
            self.known[name] = self._reconciled(self.known.get(name), new, overwrite=overwrite)

    def _reconciled(self, old: Source | None, new: Source, *, overwrite: bool) -> Source:
        """The record to keep. One that was converted from format 1 has DC in its power."""
        if old is None:
            return new
        if old.digest != new.digest:
            problem = f"has changed since {self._root} took in recording {new.id!r}"
        elif not (old.noise_power or old.draws):
            return new
        elif old.has_power_of(new):
            return replace(old, stamp=new.stamp)
        elif not self._noise_names:
            return old
        else:
            excess_db = 10 * math.log10(old.power / new.power) if new.power else math.inf
            problem = (
                f"has a DC offset, which format 1 counted as signal. So the noise of recording "
                f"{new.id!r} in {self._root} is {excess_db:.1f} dB stronger than new noise would be"
            )
        if not overwrite:
            raise AsdlError(
                f"{self._corpus.audio[new.id].paths[0]} {problem}. Add --overwrite to compute such "
                "recordings again."
            )
        self.changed.append(new.id)
        return new

    def survey_noises(self, mine: set[str], workers: Workers, *, overwrite: bool) -> None:
        """Measure the power of each draw that the store lacks."""
        for files in self._noise_files:
            self.noises[files.name] = files.surveyed(self._root, workers)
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
