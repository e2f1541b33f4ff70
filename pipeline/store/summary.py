"""What a store holds, from its metadata and file sizes."""

from contextlib import suppress
from typing import Any

from asdl.features.errors import DamagedError
from asdl.pipeline.messages import counted, duration_text, size_text
from asdl.pipeline.store.reader import Store


def summarise(store: Store) -> dict[str, Any]:
    splits: dict[str, dict[str, float]] = {}
    unfinished = []
    for entry in store.recordings:
        split = splits.setdefault(entry.split, {"recordings": 0, "labelled": 0, "seconds": 0})
        split["recordings"] += 1
        split["labelled"] += entry.labels is not None
        split["seconds"] += entry.samples / store.settings.transform.sample_rate
        try:
            if any(b.missing_blocks() for snr in store.snrs for b in store.banks(entry.id, snr)):
                unfinished.append(entry.id)
        except DamagedError:
            unfinished.append(entry.id)
    sizes = []
    for path in store.root.rglob("*"):
        with suppress(FileNotFoundError):  # a running command's lock or unfinished file
            sizes.append(path.stat().st_size)
    return {
        "path": str(store.root),
        "format": store.recipe.format,
        "bytes": sum(sizes),
        "files": len(sizes),
        "recipe": store.recipe.to_plain(),
        "views": store.catalog.views.model_dump(),
        "task": store.labelling.task,
        "splits": splits,
        "holds": {snr: store.holdings(snr) for snr in store.snrs},
        "unfinished": unfinished,
        "requests": [{"command": r.command, "versions": r.versions} for r in store.requests],
    }


def _ranges(names: list[str]) -> str:
    """As --mics takes them."""
    runs: list[list[str]] = []
    for name in names:
        if runs and name.isdecimal() and runs[-1][-1] == str(int(name) - 1):
            runs[-1].append(name)
        else:
            runs.append([name])
    return ",".join(f"{run[0]}..{run[-1]}" if len(run) > 1 else run[0] for run in runs)


def summary_text(summary: dict[str, Any]) -> str:
    recipe, unfinished = summary["recipe"], summary["unfinished"]
    lines = [
        f"{summary['path']}: format {summary['format']}, task {summary['task']}, "
        f"{size_text(summary['bytes'])} in {summary['files']:,} files and folders",
        f"{counted(len(recipe['mics']), 'microphone')} at {recipe['sample_rate']} Hz, "
        f"{recipe['fps']} fps, {recipe['field_of_view_deg']:g}° in "
        f"{counted(summary['views']['count'], 'view')}",
        f"{recipe['width']} bins of {recipe['dtype']}, FFT {recipe['n_fft']}, band "
        f"{recipe['band_hz'][0]:g} to {recipe['band_hz'][1]:g} Hz, {recipe['noise']} noise with "
        f"seed {recipe['seed']}",
    ]
    forms = [name for name in ("ambisonic", "overhead") if name in recipe]
    if "body" in recipe or forms:
        lines.append(f"Array: {', '.join(filter(None, [recipe.get('body'), *forms]))}")
    if "gain_error_db" in recipe or "position_error_m" in recipe:
        lines.append(
            f"Added errors: {recipe.get('gain_error_db', 0):g} dB of gain and "
            f"{1000 * recipe.get('position_error_m', 0):g} mm of position"
        )
    for name, split in summary["splits"].items():
        lines.append(
            f"{name}: {counted(split['recordings'], 'recording')} ({split['labelled']} labelled), "
            f"{duration_text(split['seconds'])}"
        )
    for snr, held in summary["holds"].items():
        lines.append(f"SNR {snr}:" if held else f"SNR {snr}: only some recordings")
        lines += [f"  {feature:<11} --mics {_ranges(names)}" for feature, names in held.items()]
    for request in summary["requests"]:
        versions = ", ".join(f"{name} {number}" for name, number in request["versions"].items())
        lines.append(f"Made by: {request['command']}  ({versions})")
    if unfinished:
        lines.append(
            f"Unfinished: {counted(len(unfinished), 'recording')}, such as {unfinished[0]!r}. "
            "`asdl verify` names the pieces."
        )
    else:
        lines.append("Every block is in place. `asdl verify` checks their contents.")
    return "\n".join(lines)
