"""Read features, labels and statistics from a store. Missing or damaged data is an error."""

import os
import shlex
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from asdl.features.arrays import Floats
from asdl.features.errors import AsdlError
from asdl.features.planes import Plane, Subset
from asdl.features.registry import custom_kinds, find_kind, planes_of, present_kind
from asdl.features.sets import eigenvector
from asdl.pipeline.corpus.labelling import Labels, Views
from asdl.pipeline.corpus.labels.talker import with_offsets
from asdl.pipeline.corpus.selection import (
    CHANNEL_LIST,
    CLEAN,
    command_choices,
    extract_command,
    find_subset,
    noise_and_level,
    ordered_snrs,
    parse_mics,
    snr_name,
)
from asdl.pipeline.store import nodes, records, shards
from asdl.pipeline.store.banks import Bank, declared_banks
from asdl.pipeline.store.changes import noticing_changes
from asdl.pipeline.store.constants import constant_files
from asdl.pipeline.store.held import features_in
from asdl.pipeline.store.records import Catalog, Entry, Recipe, Request, Source
from asdl.pipeline.store.scaling import Scaler, fit_scaler
from asdl.pipeline.store.stack import Stack
from asdl.pipeline.tasks import CORPUS_TASKS


class Store:
    """An open store, from `open_store` or `extract`.

    It holds no file handles, so it can be pickled and forked.

    Attributes
    ----------
    root : pathlib.Path
    settings : Settings
        The array and the transform that the features were made with.
    labelling : Labelling
        The task, and the cameras or classes that the labels refer to.

    Examples
    --------
    >>> store = open_store("feats.zarr")
    >>> store.settings.transform.sample_rate, store.settings.array.channels
    (16000, 4)
    """

    def __init__(self, root: Path, requests: Iterable[Request] | None = None) -> None:
        self.root = root
        self.recipe = records.read_recipe(root)
        self.catalog = Catalog.read(root)
        if self.catalog.recipe != self.recipe:
            raise nodes.damaged(root / "catalog", "was made with other settings")
        self.settings, self.labelling = self.recipe.settings, self.catalog.labelling
        if requests is None:
            folders = records.subfolders(root / "requests")
            requests = [Request.read(folder, self.recipe) for folder in folders]
        self.requests = list(requests)
        self.salsa_kind = eigenvector.kind_among(records.requested_planes(self.requests))
        declared = declared_banks(self.requests)
        self._declared = {name: declared.get(name, {}) for name in self.catalog.entries}
        self._digests: dict[str, str] = {}
        for path, content in constant_files(root, self.recipe, []).items():
            nodes.check_file(path, content)

    def __fspath__(self) -> str:
        """A store serves wherever the path of one is asked for."""
        return str(self.root)

    @property
    def recordings(self) -> list[Entry]:
        """Each recording's `id`, `split`, `group` and length in `samples`."""
        return list(self.catalog.entries.values())

    def labelled(self, *splits: str) -> list[str]:
        """List the recordings that have labels.

        Parameters
        ----------
        *splits : {"train", "val", "test"}

        Returns
        -------
        list of str
            Their ids, in the manifest's order.

        Examples
        --------
        >>> open_store("feats.zarr").labelled("train")[0]
        'r0'
        """
        return [entry.id for entry in self.recordings if entry.split in splits and entry.labels]

    @property
    def snrs(self) -> list[str]:
        """The SNRs that the store holds: "clean", falling levels in dB, then named noises."""
        return ordered_snrs(snr for by_snr in self._declared.values() for snr in by_snr)

    def subset(self, mics: int | str | None) -> Subset:
        """Find the channels of a microphone subset.

        Parameters
        ----------
        mics : int, str or None
            The name of one of the manifest's subsets, or a count. None is the whole array.

        Returns
        -------
        tuple of int
            Channels, counted from 0. The first is the reference.

        Examples
        --------
        >>> open_store("feats.zarr").subset(2)
        (0, 1)
        """
        count = self.settings.array.channels
        name = str(count if mics is None else mics)
        try:
            return find_subset(name, self.catalog.subsets, self.settings)
        except AsdlError as error:
            if name.isdecimal() and not 1 <= int(name) <= count:
                raise
            options = shlex.join(["--mics", name, "--store", str(self.root)])
            raise AsdlError(
                f"{error} If you added {name!r} to the manifest after extraction, extract again "
                f"with {options}"
            ) from None

    def planes(self, feature: str, mics: int | str | None = None) -> list[Plane]:
        """Say what each channel of a feature set is.

        Parameters
        ----------
        feature : str
            A feature set, such as "gcc-ref".
        mics : int or str, optional
            A microphone subset. By default the whole array.

        Returns
        -------
        list of Plane
            In the order of the first axis of `read`.

        Examples
        --------
        >>> [plane.name for plane in open_store("feats.zarr").planes("gcc-ref", 3)]
        ['logmel:1', 'gcc:1,2', 'gcc:1,3']
        """
        planes = planes_of(feature, self.subset(mics), self.settings)
        return eigenvector.with_kind(planes, self.salsa_kind)

    def custom_kinds(self, planes: Iterable[Plane]) -> list[str]:
        """The plug-in kinds among these planes, by the names that they have in this store."""
        held = custom_kinds(records.requested_planes(self.requests))
        stored = {present_kind(name): name for name in held}
        return sorted(stored.get(name, name) for name in custom_kinds(planes))

    def _common(self, snr: str) -> set[Plane]:
        cells = {tuple(by_snr.get(snr, ())) for by_snr in self._declared.values()}
        return set.intersection(*(set().union(*(b.rows for b in cell)) for cell in cells))

    def holds(self, planes: Iterable[Plane], snr: str) -> bool:
        """Say whether some planes were extracted for every recording.

        Parameters
        ----------
        planes : iterable of Plane
        snr : str
            One of `snrs`.

        Returns
        -------
        bool
            True even if the extraction was stopped early, which `verify` would show.

        Examples
        --------
        >>> store = open_store("feats.zarr")
        >>> store.holds(store.planes("gcc-ref"), "clean")
        True
        """
        return self._common(snr).issuperset(planes)

    def holdings(self, snr: str) -> dict[str, list[str]]:
        """List the features and subsets that were extracted for every recording.

        Parameters
        ----------
        snr : str
            One of `snrs`.

        Returns
        -------
        dict of str to list of str
            For each feature set, the names of its microphone subsets: counts, the manifest's
            names, and lists of channels such as "3+5+9" that an extraction added planes for.

        Examples
        --------
        >>> open_store("feats.zarr").holdings("clean")["gcc-ref"]
        ['2', '3', '4']
        """
        count = self.settings.array.channels
        counts = map(str, range(1 if self.settings.array.is_placed else count, count + 1))
        names = [*counts, *self.catalog.subsets]
        for request in self.requests:
            _, mics, _ = command_choices(request.command)
            names += filter(CHANNEL_LIST.fullmatch, parse_mics(mics))
        held = self._common(snr)
        if self.salsa_kind == eigenvector.EARLIER_KIND:  # features are listed by today's kinds
            held = set(eigenvector.with_kind(held, eigenvector.KIND))
        return features_in(held, {name: self.subset(name) for name in names})

    def read(
        self,
        recording: str,
        *,
        feature: str,
        mics: int | str | None = None,
        snr: str | float = CLEAN,
    ) -> Floats:
        """Read a whole recording's features.

        Parameters
        ----------
        recording : str
            Its id in the manifest.
        feature : str
            A feature set, such as "gcc-ref".
        mics : int or str, optional
            A microphone subset, by count or name. By default the whole array.
        snr : str or float
            "clean", a level in dB, or a noise with its level, such as "fan:5".

        Returns
        -------
        numpy.ndarray of float32, shape (channels, time, bins)
            Not normalised. Time has `settings.frames_per_label` frames to a label frame.

        Examples
        --------
        >>> x = open_store("feats.zarr").read("r0", feature="gcc-ref", mics=2)
        >>> channels, time, bins = x.shape
        >>> channels, bins
        (2, 64)
        """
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
        """Locate a recording's features, to read stretches of them later.

        Parameters
        ----------
        recording, feature, mics, snr
            As for `read`.

        Returns
        -------
        Stack
            With the sizes `channels`, `frames` and `width`, and a method `read`.

        Examples
        --------
        >>> open_store("feats.zarr").stack("r0", feature="magphase").channels
        8
        """
        snr, name = snr_name(snr), str(self.settings.array.channels if mics is None else mics)
        planes = self.planes(feature, name)
        return self.locate(recording, planes, snr, remedy=extract_command(feature, name, snr))

    def locate(self, recording: str, planes: Sequence[Plane], snr: str, *, remedy: str) -> Stack:
        """As `stack`, for any planes. `remedy` is the command that would add them."""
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
        holders = [next(bank for bank in banks if p in bank.planes.rows) for p in planes]
        stack = Stack.of((b, b.planes.rows[p]) for b, p in zip(holders, planes, strict=True))
        for bank in {bank for bank, _, _ in stack.runs}:
            with noticing_changes(self.root, self.recipe, bank.source):
                bank.check_complete()
        draw = banks[0].source.draw_of(noise_and_level(snr)[0])
        if draw and draw.split not in (None, self.entry(recording).split):
            raise AsdlError(
                f"Recording {recording!r} of {self.root} has left the split {draw.split}, but has "
                f"that split's clips of {draw.noise}. Give it others: {remedy} --store "
                f"{shlex.quote(str(self.root))} --overwrite"
            )
        return stack

    def noise_digests(self, recordings: Sequence[str], snrs: Iterable[str]) -> list[str]:
        """Identifies the named noises among some SNRs."""
        names = {noise_and_level(snr)[0] for snr in snrs} - {""}
        sources = map(self._source, recordings) if names else ()
        return sorted({d.digest for source in sources for d in source.draws if d.noise in names})

    def banks(self, recording: str, snr: str) -> list[Bank]:
        """The groups of planes in which a recording is stored at an SNR."""
        source = self._source(recording)
        lists = self._declared[recording].get(snr, [])
        return [Bank(self.root, self.recipe, source, snr, planes) for planes in lists]

    def _source(self, recording: str) -> Source:
        entry = self.entry(recording)
        with noticing_changes(self.root, self.recipe, entry):
            return Source.read(self.root, recording, entry)

    def audio_digest(self, recording: str) -> str:
        """Identifies the samples that a recording's features were made from."""
        if recording not in self._digests:
            self._digests[recording] = self._source(recording).digest
        return self._digests[recording]

    def labels(self, recording: str, *, all_fields: bool = False) -> Floats | None:
        """Read a recording's labels.

        Parameters
        ----------
        recording : str
            Its id in the manifest.
        all_fields : bool
            Give a talker two more fields: elevation in degrees upwards, and who it is, as an index
            into `talker_names`. Both are NaN where unknown.

        Returns
        -------
        numpy.ndarray of float32, shape (label frames, rows, fields), or None
            For a talker, the fields are active (0 or 1), azimuth in degrees and x in pixels, with
            NaN where unknown. Labels in pixels have a row for each view, and others one row. If
            talkers overlap in the recording, the shape is (label frames, rows, talkers, fields),
            and a frame's spare talkers are silent. For seld, each row is a track, and the fields
            are the unit vector x, y, z, the class, and the event's place among its frame's rows in
            the file. None if it has no labels.

        Examples
        --------
        >>> active, azimuth_deg, x_px = open_store("feats.zarr").labels("r0")[:, 0].T
        >>> float(active.max())
        1.0
        """
        entry, task = self.entry(recording), CORPUS_TASKS[self.recipe.task]
        with noticing_changes(self.root, self.recipe, entry):
            labels = stored_labels(self.root, self.recipe, entry)
        if labels is None:
            return None
        fields = len(task.fields) if all_fields else task.basic_fields
        values = np.full((*labels.values.shape[:-1], fields), np.nan, np.float32)
        values[..., : labels.values.shape[-1]] = labels.values[..., :fields]
        return values

    def talker_names(self, recording: str) -> tuple[str, ...]:
        """List who speaks in a recording, as its label file names them.

        Parameters
        ----------
        recording : str
            Its id in the manifest.

        Returns
        -------
        tuple of str
            The last field of `labels`, with `all_fields`, has indices into it. It is empty if the
            labels name nobody, and in a store of format 3 or earlier.

        Examples
        --------
        >>> open_store("feats.zarr").talker_names("r0")
        ()
        """
        return self.entry(recording).names

    def views(self, recordings: Iterable[str]) -> Views:
        """Describe the cameras.

        Parameters
        ----------
        recordings : iterable of str
            Offsets that the manifest left out are estimated from these recordings' labels.

        Returns
        -------
        Views
            Their `count`, `width` in pixels, and `offsets` in degrees.

        Examples
        --------
        >>> open_store("feats.zarr").views(["r0"]).count
        1
        """
        labels = (found for found in map(self.labels, recordings) if found is not None)
        return with_offsets(self.catalog.views, labels, self.labelling.field_of_view_deg)

    def scaler(self, stacks: Iterable[Stack], planes: Sequence[Plane]) -> Scaler:
        """Make a normalisation from the statistics of some recordings, without reading them.

        Parameters
        ----------
        stacks : iterable of Stack
            Of one feature set and subset; usually those of the training recordings.
        planes : sequence of Plane
            That feature set's `planes`.

        Returns
        -------
        Scaler
            With `mean` and `gain` of shape (channels, bins). Call it on what `read` returns.

        Examples
        --------
        >>> store = open_store("feats.zarr")
        >>> scaler = store.scaler([store.stack("r0", feature="gcc-ref")], store.planes("gcc-ref"))
        >>> scaler.mean.shape
        (4, 64)
        """
        sums, frames = np.zeros((len(planes), 2, self.settings.width)), 0
        for stack in stacks:
            frames += stack.frames
            for block in range(shards.blocks_in(stack.frames)):
                sums += stack.read_sums(block)
        return fit_scaler(sums / frames, [find_kind(plane.kind).scaling for plane in planes])

    def entry(self, recording: str) -> Entry:
        """The one of `recordings` that has this id."""
        if recording not in self.catalog.entries:
            some = ", ".join(map(repr, list(self.catalog.entries)[:5]))
            raise AsdlError(f"{self.root} has no recording {recording!r}. Its ids begin {some}.")
        return self.catalog.entries[recording]


def stored_labels(root: Path, recipe: Recipe, entry: Entry) -> Labels | None:
    if entry.labels is None:
        return None
    path = records.recording_folder(root, entry.id) / "labels" / "c.0.0.0"
    content = nodes.without_crc(nodes.read_file(path), path)
    if nodes.digest(content) != (entry.named_labels or entry.labels):
        raise nodes.damaged(path, "is out of date")
    frames = recipe.settings.label_frames(entry.samples)
    task = CORPUS_TASKS[recipe.task]
    fields = len(task.fields) if entry.names else task.basic_fields + entry.extra_fields
    slots = [entry.talkers] if entry.talkers > 1 else []
    values = np.frombuffer(content, np.float32).reshape(frames, -1, *slots, fields)
    labels = Labels(values, entry.names)
    for part, expected in records.label_files(root, recipe, entry.id, labels).items():
        nodes.check_file(part, expected)
    return labels


def existing_root(path: str | os.PathLike[str]) -> Path:
    root = Path(path).absolute()
    records.check_format(root)
    if not records.is_store(root):
        raise AsdlError(f"There is no asdl store at {path}. Make one with asdl-extract.")
    return root


def open_store(path: str | os.PathLike[str]) -> Store:
    """Open a feature store for reading.

    Parameters
    ----------
    path : str or pathlib.Path
        The folder that `extract` or `stage` wrote.

    Returns
    -------
    Store

    Examples
    --------
    >>> store = open_store("feats.zarr")
    >>> store.recordings[0].id, store.recordings[0].split
    ('r0', 'train')
    """
    return Store(existing_root(path))
