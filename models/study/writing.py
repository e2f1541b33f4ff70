"""The files that a study writes. All of them can be made again from its runs."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from asdl.models.plots.saving import save
from asdl.models.study import figures, report
from asdl.models.study import sheets as tables
from asdl.models.study.results import Results
from asdl.pipeline.io import files
from asdl.pipeline.io.tables import csv_text

REPORT = "report.html"
_SCORES = (
    *("tolerance_deg", "f1", "f1_at_half", "f1_threshold", "ap", "det_err", "det_err_se"),
    *("distance_deg", "distance_deg_se", "distance_px", "distance_px_se"),
)


def _result_rows(results: Results) -> Iterator[list[object]]:
    yield [
        *("feature", "mics", "aperture_mm", "train_snr", "snr", "model", "status"),
        *("seed", "epochs", "rate", *_SCORES, "f1_se", "f1_low", "f1_high", "run", "reason"),
    ]
    for cell in results.cells.values():
        aperture_mm = results.subsets.get(cell.mics, (0, None))[1]
        for row in cell.rows:
            alone, spec = replace(cell, rows=[row]), row.spec
            yield [
                *(cell.feature, cell.mics, aperture_mm, " ".join(cell.snrs), cell.test_snr),
                *(cell.model, row.status),
                *((spec.seed, spec.epochs, spec.rate) if spec else (None,) * 3),
                *map(row.scores.get, _SCORES),
                *(alone.f1_se, *(alone.f1_interval or (None, None))),
                *(row.run and f"runs/{row.run}", row.reason),
            ]


def _comparison_rows(results: Results) -> Iterator[list[object]]:
    yield ["experiment", "mics", "snr", "better", "worse", "f1_gain", "low", "high", "p", "p_holm"]
    for grid in results.grids:
        for c in results.comparisons(grid):
            about = (grid.name, c.first.mics, c.first.test_snr, c.first.label, c.second.label)
            yield [*about, c.difference, *c.interval, c.p, c.p_holm]


def write(results: Results, out: Path) -> None:
    texts = {
        "results.csv": csv_text(_result_rows(results)),
        "comparisons.csv": csv_text(_comparison_rows(results)),
    }
    pictures: dict[str, list[tuple[str, bytes]]] = {}
    for number, grid in enumerate(results.grids, 1):
        stem = re.sub(r"[^a-z0-9]", "", grid.name.lower())[:40]
        if not stem or f"{stem}.tex" in texts:
            stem += f"_{number}"
        overview, details = tables.overview(results, grid), tables.details(results, grid)
        texts[f"{stem}.tex"] = (overview or details).latex()
        if overview:
            texts[f"{stem}-details.tex"] = details.latex()
        pictures[grid.name] = []
        for word, figure in figures.figures_of(results, grid):
            for suffix in ("pdf", "png"):
                save(figure, out / f"{stem}-{word}.{suffix}", dpi=200)
            pictures[grid.name].append((word, (out / f"{stem}-{word}.png").read_bytes()))
    for name, text in (texts | {REPORT: report.page(results, pictures)}).items():
        files.ensure(out / name, text.encode())
