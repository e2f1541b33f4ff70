"""A study's tables as plain text cells, and those cells as LaTeX or HTML."""

import html
from collections import defaultdict
from dataclasses import dataclass
from itertools import compress

from asdl.models.study import comparisons
from asdl.models.study.comparisons import Comparison
from asdl.models.study.plans import Sweep
from asdl.models.study.results import Cell, Results
from asdl.models.study.statistics import Estimate
from asdl.pipeline.corpus.selection import CLEAN

UNDEFINED = "n/a"
_GAIN = ("F1 gain", "95% interval", "p")
_TEST = ("Test SNR", *_GAIN, "p (Holm)")
_LATEX = str.maketrans(
    {sign: f"\\{sign}" for sign in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "±": r"$\pm$", "°": r"$^\circ$", "−": "$-$"}
)


@dataclass(frozen=True)
class Sheet:
    caption: str
    header: list[str]
    rows: list[list[str]]
    labels: int = 1  # columns of words, on the left

    def latex(self) -> str:
        """It needs the package booktabs."""
        header, *rows = (
            " & ".join(cell.translate(_LATEX) for cell in row) + r" \\"
            for row in (self.header, *self.rows)
        )
        columns = "l" * self.labels + "r" * (len(self.header) - self.labels)
        lines = [r"\begin{table*}", r"\centering\small"]
        lines += [rf"\caption{{{self.caption.translate(_LATEX)}}}"]
        lines += [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table*}", ""])

    def html(self) -> str:
        def row(tag: str, cells: list[str]) -> str:
            kinds = [' class="word"'] * self.labels + [""] * (len(cells) - self.labels)
            pairs = zip(kinds, map(html.escape, cells), strict=True)
            return (
                "<tr>" + "".join(f"<{tag}{kind}>{text}</{tag}>" for kind, text in pairs) + "</tr>"
            )

        body = "\n".join(row("td", cells) for cells in self.rows)
        return (
            f'<p class="caption">{html.escape(self.caption)}</p><div class="wide"><table>'
            f"<thead>{row('th', self.header)}</thead><tbody>{body}</tbody></table></div>"
        )


def snr_text(snr: str) -> str:
    return snr if snr == CLEAN else f"{snr.replace(':', ' ')} dB"


def mics_text(mics: str) -> str:
    return f"{mics} mics" if mics.isdecimal() else mics


def _shown(cell: Cell, key: str, digits: int, scale: float = 1) -> str:
    value = cell.mean(key)
    if value is None:
        return UNDEFINED if cell.status == "done" else cell.status
    error = cell.f1_se if key == "f1" else cell.mean(f"{key}_se")
    return f"{value * scale:.{digits}f}" + (
        "" if error is None else f" ± {error * scale:.{digits}f}"
    )


def _span(interval: tuple[float, float] | None) -> str:
    return "{:.3f} to {:.3f}".format(*interval).replace("-", "−") if interval else UNDEFINED


def _conditions(results: Results, sweep: Sweep) -> str:
    seeds = max(len(cell.rows) for cell in results.all_cells(sweep))
    trained = f"{', '.join(map(snr_text, sweep.snrs))} audio"
    if sweep.matched:
        trained = "the SNR that it is tested on"
    means = f"; means of {seeds} seeds" if seeds > 1 else ""
    return f"Model {results.model}, trained on {trained}{means}. ± is a standard error."


def details(results: Results, sweep: Sweep) -> Sheet:
    """Every score of every cell, like the paper's Table 3."""
    distance = ("px", 1) if results.store.catalog.views.width else ("deg", 2)
    by_mics, by_snr = len(sweep.mics) > 1, len(sweep.test_snrs) > 1
    is_shown = True, by_mics, by_snr  # the columns that name a cell; the caption has the others
    header = [*compress(("Feature", "Microphones", "Test SNR"), is_shown), "Channels"]
    header += ["Det. error (%)", f"Distance ({distance[0].replace('deg', '°')})", "AP (%)"]
    header += [results.f1_name, "95% interval", "F1 at 0.5"]
    rows = []
    for cell in results.all_cells(sweep):
        row = [*compress((cell.label, cell.mics, snr_text(cell.test_snr)), is_shown)]
        if cell.status == "done":
            row += [str(len(results.store.planes(cell.feature, cell.mics)))]
            row += [_shown(cell, "det_err", 1, 100)]
            row += [
                _shown(cell, f"distance_{distance[0]}", distance[1]),
                _shown(cell, "ap", 1, 100),
            ]
            row += [_shown(cell, "f1", 3), _span(cell.f1_interval), _shown(cell, "f1_at_half", 3)]
        rows.append(row + [cell.status] * (len(header) - len(row)))
    fixed = [sweep.name]
    if not by_mics:
        fixed.append(mics_text(sweep.mics[0]))
    if not by_snr:
        fixed.append(f"tested on {snr_text(sweep.test_snrs[0])} audio")
    caption = f"{', '.join(fixed)}. {_conditions(results, sweep)}"
    return Sheet(caption, header, rows, sum(is_shown))


def overview(results: Results, sweep: Sweep) -> Sheet | None:
    """F1 alone, against aperture, SNR (like the paper's Table 4) or microphones."""
    every, by_snr = results.all_cells(sweep), len(sweep.test_snrs) > 1
    # F1 by a row's first cells, which `header` names, and then by column.
    table: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    if sweep.by_aperture:
        header = ["Test SNR", "Aperture (mm)", "Count"]
        for cell in sorted(every, key=lambda cell: sweep.test_snrs.index(cell.test_snr)):
            if cell.mics in results.subsets:
                count, aperture_mm = map(str, results.subsets[cell.mics])
                labels = snr_text(cell.test_snr), aperture_mm, count
                table[labels][cell.label] = _shown(cell, "f1", 3)
    elif by_snr or len(sweep.mics) > 1:
        header = ["Test SNR" if by_snr else "Microphones"]
        for cell in sorted(every, key=lambda cell: not cell.snrs):
            row = snr_text(cell.test_snr) if by_snr else cell.mics
            column = f"{cell.label}, {mics_text(cell.mics)}" if by_snr else cell.label
            table[(row,)][column] = _shown(cell, "f1", 3)
    else:
        return None
    columns = list(dict.fromkeys(column for cells in table.values() for column in cells))
    rows = [[*row, *(cells.get(c, UNDEFINED) for c in columns)] for row, cells in table.items()]
    caption = f"{sweep.name}: {results.f1_name}. {_conditions(results, sweep)}"
    return Sheet(caption, [*header, *columns], rows)


def _p_text(p: float | None) -> str:
    return UNDEFINED if p is None else f"{p:.2g}"


def _gain(gain: Estimate) -> list[str]:
    return [f"{gain.mean:.3f}".replace("-", "−"), _span(gain.interval), _p_text(gain.p)]


def _test(comparison: Comparison) -> list[str]:
    snr = snr_text(comparison.better.test_snr)
    return [snr, *_gain(comparison.gain), _p_text(comparison.p_holm)]


def feature_tests(results: Results, sweep: Sweep) -> Sheet:
    rows = [
        [c.better.label, c.worse.label, c.better.mics, *_test(c)]
        for c in comparisons.of_features(results, sweep)
    ]
    header = ["Better", "Worse", "Microphones", *_TEST]
    return Sheet(f"{sweep.name}: paired t-tests on each group's F1.", header, rows, 4)


def subset_tests(results: Results, sweep: Sweep) -> Sheet:
    rows = [
        [
            *(c.better.mics, c.worse.mics, comparisons.shared_extent(results, c)),
            *(c.better.label, *_test(c)),
        ]
        for c in comparisons.of_subsets(results, sweep)
    ]
    header = ["Better", "Worse", "Same", "Feature", *_TEST]
    return Sheet(f"{sweep.name}: paired t-tests on each group's F1.", header, rows, 5)


def effects(results: Results, sweep: Sweep) -> Sheet:
    rows = [
        [effect.method, snr_text(effect.snr), effect.doubled, *_gain(effect.gain)]
        for effect in comparisons.effects(results, sweep)
    ]
    caption = (
        f"{sweep.name}: the F1 gained by doubling the aperture with the count fixed, or the count "
        "with the aperture fixed; and the first less the second."
    )
    return Sheet(caption, ["Feature", "Test SNR", "Doubled", *_GAIN], rows, 3)


def tuning(results: Results) -> Sheet:
    rows = [
        [feature, f"{rate:g}", "unfinished" if f1 is None else f"{f1:.3f}"]
        for feature, rate, f1 in results.tuning
    ]
    return Sheet("Each feature uses its best rate.", ["Feature", "Rate", "Validation F1"], rows)
