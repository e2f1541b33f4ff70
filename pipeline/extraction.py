"""Extraction from end to end: check, plan, survey, describe, compute."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.settings import SPEAKER
from asdl.pipeline import files, forecast, selection
from asdl.pipeline.blocks import BlockTask
from asdl.pipeline.corpus import open_corpus
from asdl.pipeline.directions import Directions
from asdl.pipeline.liveness import check_reference
from asdl.pipeline.plan import Plan, Wanted, make_plan, share
from asdl.pipeline.progress import say
from asdl.pipeline.recipes import choose_recipe
from asdl.pipeline.store import nodes, records, writer
from asdl.pipeline.store.banks import Bank, declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.records import Catalog, Entry, Request, Source
from asdl.pipeline.survey import Surveyed, survey
from asdl.pipeline.text import counted, duration_text, size_text
from asdl.pipeline.workers import Workers, allocated_cores

_KEPT_LABEL_BYTES = 10**8  # beyond this, labels are read again when they are written
_MOST_SNR_ERROR_DB = 0.1


@dataclass(frozen=True)
class Job:
    """The options of `asdl-extract`. None means the manifest's, the store's or the usual value."""

    manifest: Path = Path("data_manifest.yaml")
    store: Path = Path("feats.zarr")
    features: str = "all"
    mics: str | None = None
    snr: str | None = None
    seed: int | None = None
    noise: str | None = None
    dtype: str | None = None
    part: tuple[int, int] = (0, 1)
    overwrite: bool = False
    dry_run: bool = False


def extract(job: Job, workers: Workers | None = None) -> None:
    """Bring the store up to date with the manifest and the job, doing only what is missing."""
    if job.overwrite and job.part[1] > 1:
        raise AsdlError("--overwrite would let parts delete each other's work. Run it alone.")
    began, workers = time.monotonic(), workers or Workers(allocated_cores())
    run = _Extraction(job)
    plan = run.plan()
    run.announce(plan)
    if job.dry_run:
        say(forecast.cost(plan, run.corpus, workers.count))
    else:
        remedy = "Free some, choose another --store, or ask for fewer features, subsets or SNRs."
        files.check_room(run.root, plan.bytes, remedy)
        run.survey(plan, workers)
        tasks = run.describe()
        workers.run("Extracting", tasks)
        run.finish(tasks, time.monotonic() - began)


class _Extraction:
    def __init__(self, job: Job) -> None:
        self.job, self.root = job, job.store.absolute()
        self.corpus = corpus = open_corpus(job.manifest)
        array, snr = corpus.manifest.array, job.snr or ",".join(corpus.manifest.snr)
        self.wanted = Wanted.parse(
            job.features, job.mics, snr, array.named_subsets, corpus.settings
        )
        self.found = writer.inspect_store(self.root)
        manifest = corpus.manifest
        self.entries: dict[str, Entry] = {}
        self.labels: dict[str, Floats] = {}
        directions = Directions.gather(self._read_labels(), manifest.views, corpus.settings)
        options = {"dtype": job.dtype, "seed": job.seed, "noise": job.noise}
        self.recipe = choose_recipe(
            job.store, self.found, corpus, directions, options, overwrite=job.overwrite
        )
        self.replacing = self.found.recipe not in (None, self.recipe)
        if self.replacing:
            self.found = writer.Contents()
        self.catalog = Catalog(
            self.recipe,
            self.entries,
            array.named_subsets,
            manifest.views,
            manifest.band is None,
            manifest.events,
        )
        self.strays: dict[Path, str] = {}  # banks of other settings or audio, and where they lie
        self.stale: list[str] = []
        known = (writer.known_source(self.root, name) for name in corpus.audio)
        self.sources = {source.id: source for source in known if source and not self.replacing}
        frames = {name: self.recipe.settings.frames(a.samples) for name, a in corpus.audio.items()}
        self.mine = share(frames, *job.part)

    def _read_labels(self) -> Iterator[Floats]:
        """Fill `entries` and `labels`, and yield each recording's labels if they are a talker's."""
        kept = 0
        for recording in self.corpus.manifest.recordings:
            name, labels = recording.id, self.corpus.labels(recording)
            digest = None if labels is None else nodes.digest(labels.tobytes())
            samples = self.corpus.audio[name].samples
            self.entries[name] = Entry(name, samples, recording.split, recording.group_name, digest)
            if labels is None:
                continue
            kept += labels.nbytes
            if kept < _KEPT_LABEL_BYTES:
                self.labels[name] = labels
            if self.corpus.settings.task == SPEAKER:
                yield labels

    def plan(self) -> Plan:
        """For the whole corpus. Audio that has not been surveyed yet counts as new."""
        declared = declared_banks(self.found.requests)
        find = partial(writer.unlisted_folders, self.root, self.recipe, self.sources.values())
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
            self.sources.get(name) or Source(name, audio.samples, "", "", 0.0, None)
            for name, audio in self.corpus.audio.items()
        ]
        return make_plan(self.root, self.recipe, sources, self.wanted, declared, lost)

    def announce(self, plan: Plan) -> None:
        seconds = sum(audio.seconds for audio in self.corpus.audio.values())
        planes = counted(len(self.wanted.planes), "distinct plane")
        say(
            f"{counted(len(self.corpus.audio), 'recording')} ({duration_text(seconds)}), "
            f"{planes}, SNR {', '.join(self.wanted.snrs)}."
        )
        if self.job.snr is None and len(self.wanted.snrs) < len(selection.ALL_SNRS):
            say("`--snr all` would add noise at each of the paper's levels: 40 to 0 dB.")
        say(f"To write in {self.job.store}: {size_text(plan.bytes)} in {plan.files:,} files.")
        dropped = (
            self.found.catalog.entries.keys() - self.corpus.audio if self.found.catalog else ()
        )
        if dropped:
            say(
                f"The manifest no longer lists {counted(len(dropped), 'recording')}, such as "
                f"{min(dropped)!r}. Training will leave them out; their features stay on disk."
            )

    def survey(self, plan: Plan, workers: Workers) -> None:
        noisy = self.wanted.snrs != [selection.CLEAN]
        for name in self.strays.values():  # whatever left them may have measured its own noise
            self.sources[name] = replace(self.sources[name], noise_power=None)

        def is_known(name: str) -> bool:
            source, stamp = self.sources.get(name), self.corpus.audio[name].stamp
            return bool(source and source.stamp == stamp and (source.noise_power or not noisy))

        unknown = {name for name in self.mine if not is_known(name)}
        adding, finishing = self._noise_with_dc(plan)
        read = unknown | adding | finishing
        surveyed = survey(
            {name: audio for name, audio in self.corpus.audio.items() if name in read},
            self.recipe,
            workers,
            with_noise=noisy,
            check_band=self.catalog.band_measured,
        )
        for name in sorted(unknown):
            for reference in sorted(self.wanted.references):
                check_reference(self.corpus.audio[name], reference, surveyed[name].channel_powers)
            old, new = self.sources.get(name), surveyed[name].source
            if old and old.digest == new.digest:
                new = replace(old, stamp=new.stamp, noise_power=old.noise_power or new.noise_power)
            elif old and not self.job.overwrite:
                raise AsdlError(
                    f"{self.corpus.audio[name].paths[0]} has changed since {self.job.store} took "
                    f"in recording {name!r}. Add --overwrite to compute changed recordings again."
                )
            elif old:
                self.stale.append(name)
            self.sources[name] = new
        if noisy:
            self._check_noise_level(surveyed, adding.union(self.stale), finishing)

    def _noise_with_dc(self, plan: Plan) -> tuple[set[str], set[str]]:
        """In format 1, the recordings to get new noisy banks, and those to have some finished.

        The first are of the whole corpus, since this part's request would bind the others.
        """
        adding: set[str] = set()
        finishing: set[str] = set()
        if self.recipe.format > 1:
            return adding, finishing
        declared = declared_banks(self.found.requests)
        for bank, missing in plan.banks.items():
            name = bank.source.id
            if bank.snr == selection.CLEAN or not missing:
                continue
            if (
                bank.planes not in declared.get(name, {}).get(bank.snr, ())
                and not bank.is_started()
            ):
                adding.add(name)
            elif name in self.mine:
                finishing.add(name)
        return adding, finishing

    def _check_noise_level(
        self, surveyed: dict[str, Surveyed], adding: set[str], finishing: set[str]
    ) -> None:
        """Format 1 counts DC as signal. Its banks are mended as they were, but none is added."""
        for name in sorted(adding | finishing):
            excess_db = surveyed[name].excess_db
            if excess_db <= _MOST_SNR_ERROR_DB:
                continue
            problem = (
                f"{self.corpus.audio[name].paths[0]} has a DC offset, which {self.job.store} "
                f"counts as signal because it is of format 1. That makes its noise {excess_db:.1f} "
                "dB too strong. For true SNRs, extract to a new --store."
            )
            if name in adding:
                raise AsdlError(problem)
            say(f"{problem} Here, missing blocks get the same noise as the rest.")

    def describe(self) -> list[BlockTask]:
        """Write all the metadata of this part, and return the tasks that it lacks."""
        root, recipe = self.root, self.recipe
        if self.replacing:
            writer.empty_store(root)
        else:
            writer.claim(root, self.catalog)
        for name in self.stale:
            writer.remove(records.recording_folder(root, name))
        writer.write(recipe.files(root), sync=True)
        writer.write(self.catalog.files(root), sync=True)
        plan, requests = self.plan(), list(self.found.requests)
        if plan.new:
            requests.append(Request(self.wanted.command, writer.versions(), plan.new))
            writer.write(requests[-1].files(root, recipe), sync=True)
        writer.clear_requests(root, recipe, self.found.broken_requests)
        banks = {demand.planes for request in requests for demand in request.demands}
        writer.write(constant_files(root, recipe, banks))
        for recording in self.corpus.manifest.recordings:
            if (name := recording.id) in self.mine:
                writer.write(self.sources[name].files(root))
                labels = self.labels[name] if name in self.labels else self.corpus.labels(recording)
                if labels is not None:
                    writer.write(records.label_files(root, recipe, name, labels))
                else:
                    writer.remove(records.recording_folder(root, name) / "labels")
        self._remove_strays(plan)
        alike = defaultdict(list)
        for bank, missing in plan.banks.items():
            if (name := bank.source.id) in self.mine:
                if not bank.is_sealed and bank.is_labelled_as_another():
                    missing = _condemn(bank)
                writer.write(bank.files())
                for block in sorted(self.mine[name].intersection(missing)):
                    alike[name, block, bank.planes].append(bank)
        return [BlockTask(self.corpus.audio[n], b, block) for (n, block, _), b in alike.items()]

    def _remove_strays(self, plan: Plan) -> None:
        folders = {folder for folder, name in self.strays.items() if name in self.mine}
        folders -= {bank.folder for bank in plan.banks}
        for folder in folders:
            writer.remove(folder)
        if folders:
            say(f"Removed {counted(len(folders), 'folder')} made from other settings or audio.")

    def finish(self, tasks: list[BlockTask], seconds: float) -> None:
        for bank in {bank for task in tasks for bank in task.banks}:
            files.sweep(bank.shard_path(0).parent)
            files.sweep(bank.sums_path(0).parent)
        if records.read_recipe(self.root) != self.recipe:
            raise AsdlError(
                f"Another command gave {self.job.store} other settings. Use two stores."
            )
        part, parts = self.job.part
        what = f"Part {part}/{parts} of {self.job.store}" if parts > 1 else self.job.store
        written = sum(task.weight for task in tasks)
        done = (
            f"wrote {size_text(written)} in {duration_text(seconds)}" if tasks else "nothing to do"
        )
        say(f"{what} is complete: {done}.")


def _condemn(bank: Bank) -> list[int]:
    """Mark every block for redoing, before new metadata hides that the folder is another's."""
    for block in bank.blocks:
        bank.mark_path(block).touch()
    return list(bank.blocks)
