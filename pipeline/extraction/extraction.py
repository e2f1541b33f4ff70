"""The steps of an extraction: plan, survey the audio, write the metadata, compute the blocks."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Subset
from asdl.features.sets import eigenvector
from asdl.pipeline.corpus import selection
from asdl.pipeline.corpus.corpus import open_corpus
from asdl.pipeline.corpus.labelling import Labels
from asdl.pipeline.corpus.labels.talker import lacks_silence
from asdl.pipeline.corpus.noises import check_known
from asdl.pipeline.corpus.selection import Choices
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.extraction import forecast
from asdl.pipeline.extraction.blocks import BlockWork
from asdl.pipeline.extraction.coverage import Directions
from asdl.pipeline.extraction.plan import ExtractionPlan, least_bytes, make_plan, share
from asdl.pipeline.extraction.recipes import choose_recipe
from asdl.pipeline.extraction.sources import Sources
from asdl.pipeline.io import files
from asdl.pipeline.messages import counted, duration_text, log, size_text
from asdl.pipeline.store import locks, nodes, records, writer
from asdl.pipeline.store.banks import declared_banks
from asdl.pipeline.store.noises import noise_files
from asdl.pipeline.store.reader import Store
from asdl.pipeline.store.records import Catalog, Entry, Recipe, Request, Source
from asdl.pipeline.store.removal import writing
from asdl.pipeline.store.wanted import Wanted
from asdl.pipeline.tasks import named_labels_of, task_of

_KEPT_LABEL_BYTES = 10**8  # beyond this, labels are read again when they are written
_MOST_SUBSETS_LISTED = 20
_FOR_ROOM = "Free some, choose another --store, or ask for fewer features, subsets or SNRs."


@dataclass(frozen=True)
class ExtractionOptions:
    """As `extract` describes them. None means the manifest's, the store's or the usual value."""

    manifest: Path
    store: Path
    features: Choices
    mics: Choices | None
    snr: Choices | None
    recipe: dict[str, Any]  # those of a `Recipe`'s own fields that were given
    part: tuple[int, int]
    overwrite: bool


def forecast_extraction(options: ExtractionOptions, workers: int) -> None:
    """Say what `run_extraction` would write and cost."""
    extraction = _Extraction(options, needs_room=False)
    extraction.read_store()
    plan = extraction.plan()
    extraction.announce(plan)
    settings = extraction.recipe.settings
    log.info(forecast.cost(plan, extraction.wanted, settings, extraction.corpus, workers))


def run_extraction(options: ExtractionOptions, workers: Workers) -> Store:
    """Bring the store up to date with the manifest and the options, doing only what is missing."""
    began = time.monotonic()
    extraction = _Extraction(options, needs_room=True)
    with writing(extraction.root, extraction.access) as lock:
        extraction.read_store()
        plan = extraction.plan()
        extraction.announce(plan)
        files.check_room(extraction.root, plan.bytes, _FOR_ROOM)
        extraction.survey(workers)

        lock.check()
        extraction.claim_store()
        extraction.delete_changed()
        extraction.write_catalog()
        plan = extraction.plan()  # again, now that the audio is known
        extraction.write_request(plan)
        extraction.write_recordings()
        lock.check()
        extraction.delete_stray_banks(plan)
        work = extraction.prepare_banks(plan)

        workers.run("Extracting", work)
        lock.check()
        extraction.finish(work, time.monotonic() - began)
        # Only the finished requests, since another command may be writing its own just now.
        return Store(extraction.root, writer.inspect_store(extraction.root).requests)


class _Extraction:
    def __init__(self, options: ExtractionOptions, *, needs_room: bool) -> None:
        self.options, self.root = options, options.store.absolute()
        self.corpus = corpus = open_corpus(options.manifest)
        manifest, subsets = corpus.manifest, corpus.manifest.array.named_subsets
        self.wanted = Wanted.parse(
            options.features,
            options.mics,
            manifest.snr if options.snr is None else options.snr,
            partial(selection.find_subset, named=subsets, settings=corpus.settings),
            corpus.settings,
            task_of(corpus),
        )
        check_known(self.wanted.snrs, manifest.noises)
        writer.check_usable(self.root)
        if needs_room and writer.stored_recipe(self.root) is None:
            self._refuse_if_vast()
        self.entries: dict[str, Entry] = {}
        self._basic_entries: dict[str, Entry] = {}  # where earlier formats hold less
        self.labels: dict[str, Labels] = {}
        self.directions = Directions.gather(
            self._read_labels(), manifest.labelling, corpus.settings.array
        )

    @property
    def access(self) -> str:
        """Extractions share a store only if they would write the same catalog and recordings."""
        if self.options.overwrite:
            return locks.EXCLUSIVE
        audio = [str(path.resolve()) for a in self.corpus.audio.values() for path in a.paths]
        entries = [entry.to_plain() for entry in self.entries.values()]
        manifest = self.corpus.manifest.model_dump(mode="json", exclude={"recordings", "snr"})
        return locks.adding(nodes.digest([manifest, audio, entries]))

    @property
    def _keeps_all_fields(self) -> bool:
        return self.recipe.format >= records.ALL_FIELDS_FORMAT

    def read_store(self) -> None:
        """Find what the store holds, and choose the recipe. A writer needs its lock by now."""
        options, corpus, manifest = self.options, self.corpus, self.corpus.manifest
        self.found = writer.inspect_store(self.root)
        self.recipe = choose_recipe(
            options.store,
            self.found,
            corpus,
            self.directions,
            options.recipe,
            overwrite=options.overwrite,
        )
        self.replacing = self.found.recipe not in (None, self.recipe)
        if self.replacing:
            self.found = writer.Contents()
        self.catalog = Catalog(
            self.recipe,
            self.entries if self._keeps_all_fields else self.entries | self._basic_entries,
            manifest.array.named_subsets,
            manifest.views,
            manifest.band is None,
            manifest.events,
        )
        self.strays: dict[Path, str] = {}  # banks of other settings or audio, and where they lie
        self.sources = Sources(self.root, corpus, self.catalog, self.wanted, is_new=self.replacing)
        frames = {name: self.recipe.settings.frames(a.samples) for name, a in corpus.audio.items()}
        self.mine = share(frames, *options.part)

    def _refuse_if_vast(self) -> None:
        """Before any labels or audio are read. They can only make the planes wider."""
        corpus, manifest = self.corpus, self.corpus.manifest
        recipe = Recipe(
            corpus.settings, manifest.task, manifest.field_of_view, **self.options.recipe
        )
        size = least_bytes(recipe, self.wanted, (audio.samples for audio in corpus.audio.values()))
        files.check_room(self.root, size, _FOR_ROOM)

    def _read_labels(self) -> Iterator[Floats]:
        """Fill `entries` and `labels`, and yield each recording's labels if they are a talker's."""
        kept, only_speech, task = 0, [], task_of(self.corpus)
        for recording in self.corpus.manifest.recordings:
            name, labels = recording.id, named_labels_of(self.corpus, recording)
            samples = self.corpus.audio[name].samples
            entry = Entry(name, samples, recording.split, recording.group_name, None)
            self.entries[name] = entry.with_labels(labels, task) if labels else entry
            if labels is None:
                continue
            if labels.values.shape[-1] > task.basic_fields:
                self._basic_entries[name] = entry.with_labels(task.basic(labels), task)
            kept += labels.values.nbytes
            if kept < _KEPT_LABEL_BYTES:
                self.labels[name] = labels
            if task.has_talkers:
                if lacks_silence(labels.values):
                    only_speech.append(name)
                yield labels.values
        if only_speech:
            log.warning(
                f"The labels of {counted(len(only_speech), 'recording')}, such as "
                f"{only_speech[0]!r}, have gaps but no silence, so they cannot teach or score "
                "detection. For labels from video, `asdl check --screened FOLDER` adds it."
            )

    def plan(self) -> ExtractionPlan:
        """For the whole corpus. Audio that has not been surveyed yet counts as new."""
        declared, known = declared_banks(self.found.requests), self.sources.known
        find = partial(writer.unlisted_folders, self.root, self.recipe, known.values())
        if unlisted := find(declared):
            # Another part may just have begun them, in which case its request is there by now.
            self.found = writer.inspect_store(self.root)
            declared = declared_banks(self.found.requests)
            unlisted = {folder: s for folder, s in find(declared).items() if folder in unlisted}
        lost, self.strays = [], {}
        for folder, source in unlisted.items():
            if bank := writer.bank_in(folder, self.root, self.recipe, source):
                lost.append(bank)
            else:
                self.strays[folder] = source.id
        sources = [
            known.get(name) or Source(name, audio.samples, "", "", 0.0, None)
            for name, audio in self.corpus.audio.items()
        ]
        held = [*records.requested_planes(self.found.requests)]
        held += (plane for bank in lost for plane in bank.planes.planes)
        if eigenvector.are_mixed([*held, *self.wanted.planes]):
            raise AsdlError(f"{self.options.store} {writer.EARLIER_SALSA}")
        return make_plan(self.root, self.recipe, sources, self.wanted, declared, lost)

    def announce(self, plan: ExtractionPlan) -> None:
        seconds = sum(audio.seconds for audio in self.corpus.audio.values())
        planes = counted(len(self.wanted.planes), "distinct plane")
        log.info(
            f"{counted(len(self.corpus.audio), 'recording')} ({duration_text(seconds)}), "
            f"{planes}, SNR {', '.join(self.wanted.snrs)}."
        )
        if self.options.mics is not None:
            log.info(_subsets_text(self.wanted.subsets))
        if self.options.snr is None and len(self.wanted.snrs) < len(selection.ALL_SNRS):
            log.info("`--snr all` would add noise at each of the paper's levels: 40 to 0 dB.")
        log.info(
            f"To write in {self.options.store}: {size_text(plan.bytes)} in {plan.files:,} files."
        )
        if self._basic_entries and not self._keeps_all_fields:
            log.warning(
                f"{self.options.store} has format {self.recipe.format}, which leaves out the "
                f"elevations and names of labels such as those of {min(self._basic_entries)!r}. "
                "To keep them, give another --store."
            )
        listed = self.found.catalog.entries if self.found.catalog else {}
        if dropped := listed.keys() - self.corpus.audio:
            log.info(
                f"The manifest no longer lists {counted(len(dropped), 'recording')}, such as "
                f"{min(dropped)!r}. Training will leave them out; their features stay on disk."
            )

    def survey(self, workers: Workers) -> None:
        known, mine, overwrite = self.sources.known, set(self.mine), self.options.overwrite
        self.sources.survey_audio(mine, workers, overwrite=overwrite)
        for name in self.strays.values():  # whatever left them may have measured its own noise
            known[name] = replace(known[name], noise_power=None)
        self.sources.survey_noises(mine, workers, overwrite=overwrite)

    def claim_store(self) -> None:
        """Empty a store of other settings, or make sure that no rival command has a new one."""
        if self.replacing:
            writer.empty_store(self.root)
        else:
            writer.claim(self.root, self.catalog)

    def delete_changed(self) -> None:
        for name in self.sources.changed:
            writer.remove(records.recording_folder(self.root, name))
        for name, noise in self.sources.changed_draws:
            writer.remove_noise(self.root, name, noise)

    def write_catalog(self) -> None:
        writer.write_catalog(self.root, self.catalog)
        for name, noise in self.sources.noises.items():
            writer.write(noise_files(self.root, name, asdict(noise.record)))

    def write_request(self, plan: ExtractionPlan) -> None:
        new = [Request(self.wanted.command, writer.versions(), plan.new)] if plan.new else []
        writer.add_requests(self.root, self.recipe, self.found, new)

    def write_recordings(self) -> None:
        """The record and the labels of each recording in this part."""
        for recording in self.corpus.manifest.recordings:
            name = recording.id
            if name not in self.mine:
                continue
            labels = self.labels.get(name) or named_labels_of(self.corpus, recording)
            if labels and not self._keeps_all_fields:
                labels = task_of(self.corpus).basic(labels)
            writer.write_recording(self.root, self.recipe, self.sources.known[name], labels)

    def delete_stray_banks(self, plan: ExtractionPlan) -> None:
        folders = {folder for folder, name in self.strays.items() if name in self.mine}
        folders -= {bank.folder for bank in plan.banks}
        for folder in folders:
            writer.remove(folder)
        if folders:
            log.info(
                f"Removed {counted(len(folders), 'folder')} made from other settings or audio."
            )

    def prepare_banks(self, plan: ExtractionPlan) -> list[BlockWork]:
        """Write the metadata of this part's banks, and return the blocks that they lack."""
        sharing_audio = defaultdict(list)
        for bank, missing in plan.banks.items():
            name = bank.source.id
            if name not in self.mine:
                continue
            writer.write(bank.files())
            noise, _ = selection.noise_and_level(bank.snr)
            for block in sorted(self.mine[name].intersection(missing)):
                sharing_audio[name, noise, block, bank.planes].append(bank)
        added_noise = cache(self.sources.added_noise)
        return [
            BlockWork(self.corpus.audio[name], banks, block, added_noise(name, noise))
            for (name, noise, block, _), banks in sharing_audio.items()
        ]

    def finish(self, work: list[BlockWork], seconds: float) -> None:
        for bank in {bank for item in work for bank in item.banks}:
            writer.sweep_bank(bank)
        if records.read_recipe(self.root) != self.recipe:
            raise AsdlError(
                f"Another command gave {self.options.store} other settings. Use two stores."
            )
        part, parts = self.options.part
        what = f"Part {part}/{parts} of {self.options.store}" if parts > 1 else self.options.store
        done = "nothing to do"
        if work:
            written = sum(item.weight for item in work)
            done = f"wrote {size_text(written)} in {duration_text(seconds)}"
        log.info(f"{what} is complete: {done}.")


def _subsets_text(subsets: dict[str, Subset]) -> str:
    """So that `--mics 2,5,7,10` is not taken for four channels."""
    lines = [f"{counted(len(subsets), 'microphone subset')}:"]
    for name, subset in list(subsets.items())[:_MOST_SUBSETS_LISTED]:
        channels = ", ".join(str(mic + 1) for mic in subset)
        lines.append(f"  --mics {name} is channel{'s' if len(subset) > 1 else ''} {channels}")
    if len(subsets) > _MOST_SUBSETS_LISTED:
        lines.append(f"  and {len(subsets) - _MOST_SUBSETS_LISTED} more")
    return "\n".join(lines)
