"""Extraction from end to end: check, plan, survey, describe, compute."""

import time
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from asdl.features.errors import AsdlError
from asdl.pipeline import files, forecast, selection
from asdl.pipeline.blocks import BlockTask
from asdl.pipeline.corpus import Corpus, open_corpus
from asdl.pipeline.plan import Plan, Wanted, make_plan, share
from asdl.pipeline.progress import say
from asdl.pipeline.store import nodes, records, writer
from asdl.pipeline.store.banks import declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.records import Catalog, Entry, Recipe, Request, Source
from asdl.pipeline.survey import survey
from asdl.pipeline.text import counted, duration_text, size_text
from asdl.pipeline.workers import Workers, allocated_cores

_KEPT_LABEL_BYTES = 10**8  # beyond this, labels are read again when they are written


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
        run.survey(workers)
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
        self.recipe = _recipe(job, corpus, self.found)
        self.replacing = self.found.recipe not in (None, self.recipe)
        if self.replacing:
            self.found = writer.Contents()
        self.labels: dict[str, nodes.Files] = {}
        self.catalog = self._catalog()
        self.stale: list[str] = []
        known = (writer.known_source(self.root, name) for name in corpus.audio)
        self.sources = {source.id: source for source in known if source and not self.replacing}
        frames = {name: self.recipe.settings.frames(a.samples) for name, a in corpus.audio.items()}
        self.mine = share(frames, *job.part)

    def _catalog(self) -> Catalog:
        manifest, entries, kept = self.corpus.manifest, {}, 0
        for recording in manifest.recordings:
            name, labels = recording.id, self.corpus.labels(recording)
            digest = None if labels is None else nodes.digest(labels.tobytes())
            samples = self.corpus.audio[name].samples
            entries[name] = Entry(name, samples, recording.split, recording.group_name, digest)
            if labels is not None and (kept := kept + labels.nbytes) < _KEPT_LABEL_BYTES:
                self.labels[name] = records.label_files(self.root, self.recipe, name, labels)
        subsets, measured = manifest.array.named_subsets, manifest.band is None
        return Catalog(self.recipe, entries, subsets, manifest.views, measured, manifest.events)

    def plan(self) -> Plan:
        """For the whole corpus. Audio that has not been surveyed yet counts as new."""
        declared = declared_banks(self.found.requests)
        find = partial(writer.unlisted_banks, self.root, self.recipe, self.sources.values())
        if lost := find(declared):
            # Another part may just have begun them, in which case its request is there by now.
            self.found = writer.inspect_store(self.root)
            declared = declared_banks(self.found.requests)
            lost = [bank for bank in find(declared) if bank in lost]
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

    def survey(self, workers: Workers) -> None:
        noisy = self.wanted.snrs != [selection.CLEAN]

        def is_known(name: str) -> bool:
            source, stamp = self.sources.get(name), self.corpus.audio[name].stamp
            return bool(source and source.stamp == stamp and (source.noise_power or not noisy))

        unknown = {name: self.corpus.audio[name] for name in self.mine if not is_known(name)}
        measured = self.catalog.band_measured
        surveyed = survey(unknown, self.recipe, workers, with_noise=noisy, check_band=measured)
        for name, new in surveyed.items():
            old = self.sources.get(name)
            if old and old.digest == new.digest:
                new = replace(old, stamp=new.stamp, noise_power=old.noise_power or new.noise_power)
            elif old and not self.job.overwrite:
                raise AsdlError(
                    f"{unknown[name].paths[0]} has changed since {self.job.store} took in "
                    f"recording {name!r}. Add --overwrite to compute changed recordings again."
                )
            elif old:
                self.stale.append(name)
            self.sources[name] = new

    def describe(self) -> list[BlockTask]:
        """Write all the metadata of this part, and return the tasks that it lacks."""
        root, recipe = self.root, self.recipe
        if self.replacing:
            writer.empty_store(root)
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
                if name in self.labels:
                    writer.write(self.labels[name])
                elif (labels := self.corpus.labels(recording)) is not None:
                    writer.write(records.label_files(root, recipe, name, labels))
                else:
                    writer.remove(records.recording_folder(root, name) / "labels")
        alike = defaultdict(list)
        for bank, missing in plan.banks.items():
            if (name := bank.source.id) in self.mine:
                writer.write(bank.files())
                for block in sorted(self.mine[name].intersection(missing)):
                    alike[name, block, bank.planes].append(bank)
        return [BlockTask(self.corpus.audio[n], b, block) for (n, block, _), b in alike.items()]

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


def _recipe(job: Job, corpus: Corpus, found: writer.Contents) -> Recipe:
    """The job's recipe. What it leaves open stays as the store has it."""
    old, rate = found.recipe, corpus.settings.sample_rate
    if job.noise == "diffuse":
        corpus.settings.require_positions("Diffuse noise")
    options = {"dtype": job.dtype, "seed": job.seed, "noise": job.noise}
    given = {name: value for name, value in options.items() if value is not None}

    def recipe(band: tuple[float, float] | None) -> Recipe:
        settings = corpus.manifest.settings(rate, band)
        return replace(old or Recipe(settings), settings=settings, **given)  # type: ignore[arg-type]

    keeps_band = old and (found.catalog is None or found.catalog.band_measured)
    if old and keeps_band and recipe(old.settings.band_hz) == old:
        return old
    new = recipe(None if corpus.manifest.band else corpus.measured_band())
    if old and new != old and not job.overwrite:
        raise AsdlError(
            f"{job.store} was made with other settings: "
            f"{records.differences(old.to_plain(), new.to_plain())}. Give another --store, or add "
            "--overwrite to delete this one's features and start again."
        )
    if not corpus.manifest.band:
        top_hz = new.settings.band_hz[1]
        extent = "is empty above" if top_hz < rate / 2 else "reaches"
        say(f"The spectrum {extent} {top_hz:.0f} Hz, so GCC-PHAT uses the band up to there.")
    return new
