"""Work through a study: check it against the store, tune, train, and gather the results."""

import json
import os
import shlex
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from asdl.features import grid
from asdl.features.errors import AsdlError
from asdl.models.networks.registry import find_device, find_model, model_name
from asdl.models.runs import run as runs
from asdl.models.study import writing
from asdl.models.study.apertures import spans_mm
from asdl.models.study.plans import Condition, StudyPlan, read_plan, sweeps_of
from asdl.models.study.results import Cell, Results, Row
from asdl.models.study.trials import Trial
from asdl.models.tasks.registry import task_in
from asdl.models.tasks.speaker.task import SpeakerTask
from asdl.models.tasks.task import Tolerance
from asdl.models.training.training import new_spec
from asdl.pipeline.corpus.selection import extract_command, ordered_snrs
from asdl.pipeline.io import files
from asdl.pipeline.messages import counted, log
from asdl.pipeline.store.reader import Store, open_store

_RECORD, _REFERENCE = "study.json", "srp"
_RATE_FACTORS = (1 / 3, 1, 3)


def run_study(
    plan: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    store: str | os.PathLike[str] = "feats.zarr",
    mics: str | None = None,
    model: str | None = None,
    epochs: int | None = None,
    seeds: int | None = None,
    tune: bool = False,
    tolerance: Tolerance = None,
    device: str | None = None,
    part: tuple[int, int] = (0, 1),
    dry_run: bool = False,
) -> Results | None:
    """Train and compare many models, and write tables, figures and a report.

    Parameters
    ----------
    plan : str or path
        "table3", "figure2", "table4", "paper", "aperture", or a YAML file.
    out : path
        A folder for the runs and results. A study that was stopped continues there.
    store : Store or path
    mics : str, optional
        The subsets of figure2, such as "2,4,8,16".
    model : str, optional
    epochs : int, optional
    seeds : int, optional
        Runs for each condition. It, the model and the epochs are by default the plan's.
    tune : bool
        Choose each feature's learning rate from three, on val.
    tolerance : float or str, optional
        Of F1: in degrees, or in pixels as "89px". By default 2.
    device : str, optional
        By default CUDA if there is any.
    part : (int, int)
        Do only share I of N, counting from 0.
    dry_run : bool
        Refuse whatever the runs would, and train nothing.

    Returns
    -------
    Results or None
        What is known so far, which results.csv also holds. None for a dry run.

    Examples
    --------
    >>> _ = Path("plan.yaml").write_text("features: gcc-ref")
    >>> run_study("plan.yaml", "study", model="srp").statuses
    ['done']
    """
    opened = open_store(store)
    SpeakerTask.require(opened.labelling, opened.root, "A study")
    given = {"model": model, "epochs": epochs, "seeds": seeds, "tolerance": tolerance}
    read = read_plan(str(plan), opened.settings.array.channels, mics)
    read = read.model_copy(update={name: value for name, value in given.items() if value})
    study = Study(read, str(plan), opened, Path(out), find_device(device), tune=tune)
    study.announce()
    return None if dry_run else study.run(part)


class Study:
    def __init__(
        self,
        plan: StudyPlan,
        name: str,
        store: Store,
        out: Path,
        device: torch.device,
        *,
        tune: bool,
    ) -> None:
        self.store, self.out, self.device, self.task = store, out, device, task_in(store)
        self.model = self._settle_model(plan.model)
        model, self.epochs = find_model(self.model), plan.epochs
        self.seeds = range(plan.seeds if model.epochs else 1)
        self.planned_rates = plan.rates or []
        tried = len(plan.rates or (_RATE_FACTORS if tune else ()))
        self.rates_tried = tried if model.epochs and tried > 1 else 0
        self.tolerance = plan.tolerance
        self.tolerance_deg = self.task.tolerance_deg(self.tolerance)
        self.tests: dict[Condition, list[str]] = {}
        try:
            self.sweeps = sweeps_of(plan, self.store.settings)
        except AsdlError as error:
            raise AsdlError(f"{name}: {error}") from None
        # A model that draws its own subsets learns once, from every SNR, for all the conditions.
        self.is_one_run = bool(model.sampler)
        if self.is_one_run:
            snrs = tuple(ordered_snrs(snr for sweep in self.sweeps for snr in sweep.snrs))
            features = list(model.features)
            self.sweeps = [
                replace(sweep, features=features, snrs=snrs, matched=False) for sweep in self.sweeps
            ]
        for sweep in self.sweeps:
            for condition, snr in sweep.tests():
                self.tests[condition] = ordered_snrs([*self.tests.get(condition, []), snr])
        self.refused: dict[Condition, str] = {}
        self._run_refusals: dict[Path, str | None] = {}
        self.conditions = list(self.tests)
        self._refuse(name, self._refusal)
        self._check_store()
        self._refuse(name, self._run_refusal)

    def _refuse(self, name: str, refusal: Callable[[Condition], str | None]) -> None:
        """Set aside the conditions that have a refusal. A study with no others is refused."""
        refused = {c: reason for c in self.conditions if (reason := refusal(c))}
        self.refused |= refused
        self.conditions = [c for c in self.conditions if c not in refused]
        if not self.conditions:
            raise AsdlError(f"{name}: {next(iter(refused.values()))}")

    def _settle_model(self, asked: str | None) -> str:
        """Parts on nodes with and without a GPU must not choose differently."""
        out = self.out
        if not files.is_ours(out, _RECORD, "study"):
            return model_name(asked, self.device, self.task)
        try:
            settled = str(json.loads((out / _RECORD).read_bytes())["model"])
        except (ValueError, LookupError, TypeError):
            raise AsdlError(f'{out / _RECORD} is damaged. Make it {{"model": "..."}}.') from None
        if asked and model_name(asked, self.device, self.task) != settled:
            raise AsdlError(f"{out} is a study of the model {settled}. Give another --out.")
        return model_name(settled, self.device, self.task)

    def _refusal(self, condition: Condition) -> str | None:
        """Why this array or model cannot run a condition."""
        if self.store.settings.array.is_placed or not condition.mics.isdecimal():
            self.store.subset(condition.mics)  # a mistyped subset stops the whole study
        try:
            self._trial(condition)
            if self.is_one_run:
                grid.Grid.of(self.store.settings.array.model(self.store.subset(condition.mics)))
        except AsdlError as error:
            return str(error)
        return None

    def _run_refusal(self, condition: Condition) -> str | None:
        """Why its run would refuse the store's labels or planes. Conditions may share a run."""
        trial = self._trial(condition, rate=next(iter(self.planned_rates), None))
        if trial.folder not in self._run_refusals:
            self._run_refusals[trial.folder] = trial.refusal()
        return self._run_refusals[trial.folder]

    def _check_store(self) -> None:
        store = self.store
        needed = ["test"]
        if find_model(self.model).epochs:
            needed.append("train")
        if self.rates_tried:
            needed.append("val")
        for split in needed:
            if not store.labelled(split):
                raise AsdlError(
                    f"{store.root} has no labelled {split} recordings, which this study needs. "
                    f"Give some `split: {split}` in the manifest, and extract again."
                )
        lacking: dict[tuple[str, str], list[str]] = defaultdict(list)
        for c in self.conditions:
            snrs, planes = (*c.snrs, *self.tests[c]), store.planes(c.feature, c.mics)
            if absent := [snr for snr in ordered_snrs(snrs) if not store.holds(planes, snr)]:
                lacking[c.feature, ",".join(absent)].append(c.mics)
        commands = defaultdict(list)
        for (feature, snr), mics in lacking.items():
            commands[",".join(dict.fromkeys(mics)), snr].append(feature)
        if commands:
            where = shlex.quote(str(store.root))
            lines = (extract_command(",".join(f), *rest) for rest, f in commands.items())
            raise AsdlError(
                f"{store.root} lacks features that this study needs. Add them, with your "
                "--manifest:" + "".join(f"\n  {line} --store {where}" for line in lines)
            )

    def _trial(
        self, c: Condition, seed: int = 0, rate: float | None = None, model: str | None = None
    ) -> Trial:
        spec, start = new_spec(
            [self.store],
            self.device,
            feature=c.feature,
            mics=None if self.is_one_run and not model else c.mics,
            snr=",".join(c.snrs),
            model=model or self.model,
            epochs=self.epochs,
            rate=rate,
            seed=seed,
        )
        folder = self.out / spec.default_folder()
        return Trial(self.store, spec, start, folder, self.tolerance, c.mics)

    def _tuning(self, feature: str) -> list[Trial]:
        """One trial a rate, on the feature's largest subset and fewest SNRs."""
        if not self.rates_tried:
            return []
        own = [c for c in self.conditions if c.feature == feature]
        best = max(own, key=lambda c: (len(self.store.subset(c.mics)), -len(c.snrs)))
        usual = find_model(self.model).rate_for(feature)
        rates = self.planned_rates or [float(f"{usual * factor:.3g}") for factor in _RATE_FACTORS]
        return [self._trial(best, rate=rate) for rate in rates]

    def _trials(self, condition: Condition) -> list[Trial]:
        """One a seed. There are none until the feature's tuning has chosen a rate."""
        rate, tuning = next(iter(self.planned_rates), None), self._tuning(condition.feature)
        if tuning:
            scored = [(f1, t.spec.rate) for t in tuning if (f1 := t.validation_f1()) is not None]
            if not scored or len(scored) + sum(bool(t.failure()) for t in tuning) < len(tuning):
                return []
            rate = max(scored, key=lambda pair: pair[0])[1]
        return [self._trial(condition, seed, rate) for seed in self.seeds]

    def _references(self) -> dict[tuple[str, str], Trial]:
        """SRP-PHAT for each subset and test SNR whose GCC planes the store has."""
        store, found = self.store, dict[tuple[str, str], Trial]()
        if not store.settings.array.is_placed or self.model == _REFERENCE:
            return found
        for mics, snr in dict.fromkeys((c.mics, s) for c in self.conditions for s in self.tests[c]):
            if len(store.subset(mics)) == 1:
                continue
            for feature in find_model(_REFERENCE).features:
                if store.holds(store.planes(feature, mics), snr):
                    condition = Condition(feature, mics, (snr,))
                    found[mics, snr] = self._trial(condition, model=_REFERENCE)
                    break
        return found

    def _share(self, part: int, parts: int) -> Iterator[tuple[Trial, list[str]]]:
        """This part's trials. With tuning it takes whole features, and so waits for no other."""
        if self.rates_tried:
            for feature in list(dict.fromkeys(c.feature for c in self.conditions))[part::parts]:
                yield from ((trial, []) for trial in self._tuning(feature))
                for c in self.conditions:
                    if c.feature == feature:
                        yield from ((trial, self.tests[c]) for trial in self._trials(c))
        elif self.is_one_run:
            for c in self.conditions:
                yield from ((trial, self.tests[c]) for trial in self._trials(c)[part::parts])
        else:
            longest_first = sorted(self.conditions, key=self._cost, reverse=True)
            every = [(trial, self.tests[c]) for c in longest_first for trial in self._trials(c)]
            yield from every[part::parts]
        yield from [(trial, [snr]) for (_, snr), trial in self._references().items()][part::parts]

    def _cost(self, c: Condition) -> tuple[int, int]:
        return len(c.snrs), len(self.store.planes(c.feature, c.mics))

    def announce(self) -> None:
        features = {c.feature for c in self.conditions}
        runs_a_seed = 1 if self.is_one_run else len(self.conditions)
        tuning = f", after trying {self.rates_tried} rates for each of {len(features)} features"
        log.info(
            f"{counted(runs_a_seed * len(self.seeds), 'run')} of the model {self.model}"
            f"{tuning if self.rates_tried else ''}."
        )
        if self.refused:
            log.info(f"Refused: {counted(len(self.refused), 'condition')}.")
        for reason in dict.fromkeys(self.refused.values()):
            log.info(f"  {reason}")

    def run(self, part: tuple[int, int]) -> Results:
        """Returns the results so far."""
        out = self.out
        if not (out / _RECORD).exists():
            runs.write_json(out / _RECORD, {"model": self.model})
        for trial, snrs in self._share(*part):
            if not trial.is_done(snrs):
                self._settle_model(self.model)
                trial.finish(snrs, self.device)
        results, written = self._results(), None
        while results.statuses != written:  # another part may finish while this one draws
            writing.write(results, out)
            results, written = self._results(), results.statuses
        return results

    def _results(self) -> Results:
        cells = {}
        for c, snrs in self.tests.items():
            trials = [] if c in self.refused else self._trials(c)
            for snr in snrs:
                rows = [_row(trial, snr) for trial in trials] or [self._absent(c)]
                cells[c, snr] = Cell(c.feature, c.mics, c.snrs, snr, self.model, rows)
        references = {
            (mics, snr): Cell(t.spec.feature, mics, (), snr, _REFERENCE, [_row(t, snr)])
            for (mics, snr), t in self._references().items()
        }
        tuned = [
            t for f in dict.fromkeys(c.feature for c in self.conditions) for t in self._tuning(f)
        ]
        tuning = [(t.spec.feature, t.spec.rate, t.validation_f1()) for t in tuned]
        subsets = {c.mics: self._extent(c.mics) for c in self.conditions}
        return Results(
            self.store,
            self.model,
            self.tolerance_deg,
            self.sweeps,
            cells,
            references,
            tuning,
            subsets,
        )

    def _absent(self, c: Condition) -> Row:
        if c in self.refused:
            return Row("refused", self.refused[c])
        failures = [trial.failure() for trial in self._tuning(c.feature)]
        return Row("failed", failures[0]) if all(failures) else Row("pending")

    def _extent(self, mics: str) -> tuple[int, int | None]:
        """The count of microphones, and the horizontal aperture in millimetres."""
        subset, settings = self.store.subset(mics), self.store.settings
        if not settings.array.is_placed:
            return len(subset), None
        return len(subset), int(spans_mm(settings.array.positions[list(subset)]).max())


def _row(trial: Trial, snr: str) -> Row:
    result, failure = trial.result(snr), trial.failure()
    status = "done" if result else "failed" if failure else "pending"
    return Row(status, None if result else failure, trial.spec, trial.folder.name, result or {})
