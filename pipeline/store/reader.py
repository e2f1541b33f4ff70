"""Read features, labels and statistics from a store. Missing or damaged data is an error."""

import os
import shlex
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import combinations, groupby
from pathlib import Path

import numpy as np

from asdl.features import beams
from asdl.features.arrays import Floats, Ints
from asdl.features.errors import AsdlError
from asdl.features.kernels.halves import unpack
from asdl.features.planes import Plane, Subset
from asdl.features.registry import (
    custom_kinds,
    feature_names,
    find_feature,
    find_kind,
    planes_of,
    present_kind,
)
from asdl.features.settings import SPEAKER
from asdl.pipeline.labels.talker import with_offsets
from asdl.pipeline.manifest import Views
from asdl.pipeline.selection import CLEAN, extract_command, find_subset, ordered_snrs, snr_name
from asdl.pipeline.store import nodes, records, shards
from asdl.pipeline.store.banks import Bank, declared_banks
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.records import Catalog, Entry, Recipe, Request, Source
from asdl.pipeline.store.scaling import Scaler, fit_scaler


@dataclass(frozen=True)
class Stack:
    """One feature set of one recording at one SNR, located but not yet read."""

    runs: list[tuple[Bank, Ints, slice]]  # a bank, rows of it, and the channels that they fill
    channels: int
    frames: int
    width: int

    def read(self, first: int, out: Floats, scaler: Scaler | None = None, pool: int = 1) -> None:
        """Fill out (channel, time, bin) from frame `first`. Past the end, it is filled with 0.

        Each frame of `out` is the mean of `pool` stored ones.
        """
        if out.shape[::2] != (self.channels, self.width) or not out[0].flags.c_contiguous:
            raise ValueError(f"out must be contiguous and ({self.channels}, time, {self.width})")
        scaler = scaler or Scaler.identity(self.channels, self.width)
        if first < 0 or scaler.mean.shape != out.shape[::2]:
            raise ValueError("first must be 0 or more, and the scaler one of this feature set")
        if first % pool or self.frames % pool or shards.CHUNK_FRAMES % pool:
            raise ValueError("pool must divide first and the frames of a label frame")
        stop = min(first + out.shape[1] * pool, self.frames)
        out[:, max(stop - first, 0) // pool :] = 0
        for bank, rows, channels in self.runs:
            chunks, size = bank.form.chunks(len(rows)), bank.form.value_bytes
            mean, gain = scaler.mean[channels], scaler.gain[channels]
            at = first
            while at < stop:
                block = at // shards.BLOCK_FRAMES
                with bank.open_shard(block) as shard:
                    while at < min(stop, (block + 1) * shards.BLOCK_FRAMES):
                        step, skip = divmod(at % shards.BLOCK_FRAMES, shards.CHUNK_FRAMES)
                        end = min(stop, at - skip + shards.CHUNK_FRAMES)
                        shard.read(step, rows, chunks)
                        part = out[channels, (at - first) // pool : (end - first) // pool]
                        unpack(chunks, skip, size, pool, mean, gain, part)
                        at = end


class Store:
    """An open store. It holds no file handles, so it can be pickled and forked."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.recipe = records.read_recipe(root)
        self.catalog = Catalog.read(root)
        if self.catalog.recipe != self.recipe:
            raise nodes.damaged(root / "catalog", "was made with other settings")
        self.settings = self.recipe.settings
        self.requests = [
            Request.read(f, self.recipe) for f in records.subfolders(root / "requests")
        ]
        declared = declared_banks(self.requests)
        self._declared = {name: declared.get(name, {}) for name in self.catalog.entries}
        self._digests: dict[str, str] = {}
        for path, content in constant_files(root, self.recipe, []).items():
            nodes.check_file(path, content)

    @property
    def recordings(self) -> list[Entry]:
        return list(self.catalog.entries.values())

    @property
    def snrs(self) -> list[str]:
        return ordered_snrs(snr for by_snr in self._declared.values() for snr in by_snr)

    def subset(self, mics: int | str | None) -> Subset:
        """Channels, from 0, of a subset given by count or name. None is the whole array."""
        count = len(self.settings.mics)
        return find_subset(count if mics is None else mics, self.catalog.subsets, self.settings)

    def planes(self, feature: str, mics: int | str | None = None) -> list[Plane]:
        """The channels of a feature set, in order."""
        return planes_of(feature, self.subset(mics), self.settings)

    def custom_kinds(self, planes: Iterable[Plane]) -> list[str]:
        """The plug-in kinds among these planes, by the names that they have in this store."""
        held = custom_kinds(p for r in self.requests for d in r.demands for p in d.planes)
        stored = {present_kind(name): name for name in held}
        return sorted(stored.get(name, name) for name in custom_kinds(planes))

    def require_speaker(self, purpose: str) -> None:
        if self.settings.task != SPEAKER:
            raise AsdlError(f"{purpose} is for one talker, and {self.root} has task seld.")

    def _common(self, snr: str) -> set[Plane]:
        cells = {tuple(by_snr.get(snr, ())) for by_snr in self._declared.values()}
        return set.intersection(*({p for bank in cell for p in bank.rows} for cell in cells))

    def holds(self, planes: Iterable[Plane], snr: str) -> bool:
        """Whether every recording has been asked to hold these planes."""
        return self._common(snr).issuperset(planes)

    def holdings(self, snr: str) -> dict[str, list[str]]:
        """For each feature, the subsets that every recording has been asked to hold at an SNR."""
        common = self._common(snr)
        count = len(self.settings.mics)
        counts = map(str, range(1 if self.settings.is_placed else count, count + 1))
        named, held = {name: find_feature(name) for name in feature_names()}, defaultdict(list)
        looks = dict(beams.looks(sorted(plane for plane in common if plane.kind == "beam")))
        for name in dict.fromkeys([*counts, *self.catalog.subsets]):
            subset, unnamed = self.subset(name), set(looks.get(self.subset(name), ()))
            for feature, found in named.items():
                if len(subset) >= found.min_mics and common.issuperset(found.planes(subset)):
                    held[feature].append(name)
                    unnamed -= {plane.azimuth_deg for plane in found.planes(subset)}
            if unnamed:
                held[beams.steered_name(looks[subset])].append(name)
        return {feature: held[feature] for feature in (*named, *held) if feature in held}

    def read(
        self,
        recording: str,
        *,
        feature: str,
        mics: int | str | None = None,
        snr: str | float = CLEAN,
    ) -> Floats:
        """A whole recording's features: float32 (channels, time, bins), not normalised."""
        stack = self.stack(recording, feature=feature, mics=mics, snr=snr)
        out = np.empty((stack.channels, stack.frames, stack.width), np.float32)
        stack.read(0, out)
        return out

    def stack(
        self,
        recording: str,
        *,
        feature: str,
        mics: int | str | None = None,
        snr: str | float = CLEAN,
    ) -> Stack:
        """Locate features, to read stretches of them later."""
        snr, name = snr_name(snr), str(len(self.settings.mics) if mics is None else mics)
        planes = self.planes(feature, name)
        return self.locate(recording, planes, snr, remedy=extract_command(feature, name, snr))

    def locate(self, recording: str, planes: Sequence[Plane], snr: str, *, remedy: str) -> Stack:
        """`remedy` is the command that would add these planes."""
        lists = self._declared[self.entry(recording).id].get(snr, [])
        for plane in planes:
            if not any(plane in listed.rows for listed in lists):
                raise AsdlError(
                    f"{self.root} lacks {plane.name} at SNR {snr} for recording {recording!r}. "
                    f"Add it: {remedy} --store {shlex.quote(str(self.root))}"
                )
        banks = self.banks(recording, snr)
        if any(a.planes.rows.keys() & b.planes.rows for a, b in combinations(banks, 2)):
            banks.sort(key=lambda bank: len(bank.missing_blocks()))  # one may have been abandoned
        runs, done = [], 0
        for bank, run in groupby(planes, lambda p: next(b for b in banks if p in b.planes.rows)):
            rows = np.array([bank.planes.rows[plane] for plane in run])
            runs.append((bank, rows, slice(done, done + len(rows))))
            done += len(rows)
        for bank in {bank for bank, _, _ in runs}:
            for path, content in bank.files().items():
                nodes.check_file(path, content)
            for block in bank.missing_blocks():
                raise nodes.damaged(bank.shard_path(block), "is unfinished, missing or damaged")
        return Stack(runs, len(planes), banks[0].frames, self.settings.width)

    def banks(self, recording: str, snr: str) -> list[Bank]:
        source = Source.read(self.root, recording)
        if source.samples != self.entry(recording).samples:
            raise nodes.damaged(records.recording_folder(self.root, recording), "is out of date")
        lists = self._declared[recording].get(snr, [])
        return [Bank(self.root, self.recipe, source, snr, planes) for planes in lists]

    def audio_digest(self, recording: str) -> str:
        if recording not in self._digests:
            self._digests[recording] = Source.read(self.root, self.entry(recording).id).digest
        return self._digests[recording]

    def labels(self, recording: str) -> Floats | None:
        """The array that `labels.talker` or `labels.events` describes; None if there are none."""
        return stored_labels(self.root, self.recipe, self.entry(recording))

    def views(self, recordings: Iterable[str]) -> Views:
        """The cameras. Offsets that the manifest left out come from these recordings' labels."""
        labels = (found for found in map(self.labels, recordings) if found is not None)
        return with_offsets(self.catalog.views, labels, self.settings.field_of_view_deg)

    def scaler(self, stacks: Iterable[Stack], planes: Sequence[Plane]) -> Scaler:
        """Normalisation by the statistics of these stacks alone."""
        sums, frames = np.zeros((len(planes), 2, self.settings.width)), 0
        for stack in stacks:
            frames += stack.frames
            for bank, rows, channels in stack.runs:
                for block in bank.blocks:
                    sums[channels] += bank.read_sums(block)[rows]
        return fit_scaler(sums / frames, [find_kind(plane.kind).scaling for plane in planes])

    def entry(self, recording: str) -> Entry:
        if recording not in self.catalog.entries:
            some = ", ".join(map(repr, list(self.catalog.entries)[:5]))
            raise AsdlError(f"{self.root} has no recording {recording!r}. Its ids begin {some}.")
        return self.catalog.entries[recording]


def stored_labels(root: Path, recipe: Recipe, entry: Entry) -> Floats | None:
    if entry.labels is None:
        return None
    path = records.recording_folder(root, entry.id) / "labels" / "c.0.0.0"
    content = nodes.without_crc(nodes.read_file(path), path)
    if nodes.digest(content) != entry.labels:
        raise nodes.damaged(path, "is out of date")
    frames = recipe.settings.label_frames(entry.samples)
    labels = np.frombuffer(content, np.float32).reshape(
        frames, -1, len(records.label_form(recipe)[1])
    )
    for part, expected in records.label_files(root, recipe, entry.id, labels).items():
        nodes.check_file(part, expected)
    return labels.copy()


def existing_root(path: str | os.PathLike[str]) -> Path:
    root = Path(path).absolute()
    records.check_format(root)
    if not records.is_store(root):
        raise AsdlError(f"There is no asdl store at {path}. Make one with asdl-extract.")
    return root


def open_store(path: str | os.PathLike[str]) -> Store:
    """Open a store for reading."""
    return Store(existing_root(path))
