"""What `check` found, as the command prints it."""

from typing import Any

from asdl.pipeline.messages import counted

_MOST_FILES_LISTED = 5
_MOST_DOUBTED = 0.3  # a detector is seldom wrong more often


def _files_text(files: list[str]) -> str:
    first, *rest = files
    if not rest:
        return first
    listed = rest[:_MOST_FILES_LISTED]
    if len(rest) > len(listed):
        listed.append("…")
    return f"{first} and {len(rest)} more: {', '.join(listed)}"


def _screening_lines(screening: dict[str, Any]) -> list[str]:
    lines, counts = [], screening["recordings"]
    if counts:
        share = screening["doubted"] / max(screening["positives"], 1)
        lines.append(
            f"Screened the labels from video of {counted(len(counts), 'recording')}: the sound "
            f"casts doubt on {screening['doubted']} of {screening['positives']} speaking faces "
            f"({share:.1%}), counted in every frame and view."
        )
    if many := [
        name for name, n in counts.items() if n["doubted"] > _MOST_DOUBTED * n["positives"]
    ]:
        lines.append(
            f"Over {_MOST_DOUBTED:.0%} are doubted in {counted(len(many), 'recording')}, such as "
            f"{many[0]!r}. Check field_of_view, views: offsets and the detector's scores."
        )
    if left_out := screening["not_screened"]:
        lines.append(
            f"The labels from video of {counted(len(left_out), 'recording')}, such as "
            f"{left_out[0]!r}, were not screened, so no screened copy can be written. That needs "
            "coordinates, two good channels, and no fault of direction or timing."
        )
    elif screening["manifest"]:
        lines.append(f"To train on the screened labels, extract from {screening['manifest']}.")
    else:
        lines.append(
            "Add --screened FOLDER to write a copy without them, which also labels silence and "
            "speech with no face."
        )
    return lines


def report_text(report: dict[str, Any]) -> str:
    lines = []
    for fault in report["faults"]:
        lines.append(f"{fault['kind'].upper()} in {_files_text(fault['files'])}")
        lines.append(f"  Evidence: {fault['evidence']}.")
        lines.append(f"  Fix: {fault['fix']}")
    if skipped := report["not_compared"]:
        lines.append(
            f"Directions were not checked in {counted(len(skipped), 'recording')}, such as "
            f"{skipped[0]!r}. That needs the task speaker, coordinates, two good channels and a "
            "second of sound."
        )
    if not report["oriented"] and len(skipped) < report["recordings"]:
        lines.append(
            "No recording has a second of fairly level speech with an azimuth, so it was not "
            "checked which way the array faces. Label one: a turned or mirrored array shows in no "
            "other way."
        )
    if report["screening"]:
        lines += _screening_lines(report["screening"])
    if report["band"]:
        lines.append(f"Advice: {report['band']['text']}")
    if not report["faults"]:
        lines.append(f"No fault found in {counted(report['recordings'], 'recording')}.")
    return "\n".join(lines)
