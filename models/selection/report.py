"""What `select` found, in words and as a picture."""

from collections.abc import Mapping
from typing import Any

from matplotlib.figure import Figure

from asdl.features.mic_array import MicArray
from asdl.models.plots import rig


def text(found: Mapping[str, Any]) -> str:
    """It ends with lines to paste into the manifest."""
    split, rows = found["chosen_on"], found["counts"]
    lines = [
        f"The best {found['keep']} of {rows[-1]['count']} microphones at SNR {found['snr']} are "
        f"channels {', '.join(map(str, found['best']))}.",
        f"The network scored {found['tried']:,} of {found['possible']:,} subsets on {split}.",
        "",
        f"Test scores:\n{found['test']}",
        "",
        f"  Count  {f'F1 on {split}':<13}F1 on test  Channels",
    ]
    for row in rows:
        lines.append(
            f"  {row['count']:>5}  {row['choosing']['f1']:<13.3f}{row['test']['f1']:<12.3f}"
            f"{row['channels']}"
        )
    if found["runners_up"]:
        lines += ["", f"Runners-up, with F1 and average distance on {split}:"]
        for row in found["runners_up"]:
            f1, distance_deg = row["choosing"]["f1"], row["choosing"]["distance_deg"]
            distance = "undefined" if distance_deg is None else f"{distance_deg:.2f}°"
            lines.append(f"  {f1:.3f}  {distance}  {row['channels']}")
    lines += ["", "For the manifest, under `array`:", "  subsets:"]
    for row in rows:
        if row is not rows[-1] or row["count"] == found["keep"]:
            lines.append(f"    best{row['count']}: {row['channels']}")
    return "\n".join(lines)


def figure(found: Mapping[str, Any], array: MicArray) -> Figure:
    """F1 against the count of microphones, beside the array with the chosen ones ringed."""
    views, rows = rig.views_of(array), found["counts"]
    picture = Figure((11, 4.8), layout="constrained")
    picture.suptitle(
        f"The best {found['keep']} of {array.channels} microphones at SNR {found['snr']}",
        fontsize=11,
        parse_math=False,
    )
    grid = picture.add_gridspec(len(views), 2, width_ratios=(2, 3))
    curve, counts = picture.add_subplot(grid[:, 0]), [row["count"] for row in rows]
    for key, label, style in (
        ("choosing", f"On {found['chosen_on']}, which chose", "s--"),
        ("test", "On test", "o-"),
    ):
        curve.plot(counts, [row[key]["f1"] for row in rows], style, markersize=4, label=label)
    curve.axvline(found["keep"], color="0.8", zorder=0)
    curve.set(xscale="log", xlabel="Microphones")
    curve.set_ylabel(f"F1 at {found['test']['tolerance_deg']:.3g}°")
    curve.set_xticks(counts, list(map(str, counts)))
    curve.minorticks_off()
    curve.legend(frameon=False)
    chosen = [channel - 1 for channel in found["best"]]
    for n, view in enumerate(views):
        axes = picture.add_subplot(grid[n, 1])
        view.draw(axes)
        rings = view.left_mm[chosen], view.up_mm[chosen]
        axes.plot(*rings, "o", color="C3", markersize=11, fillstyle="none", markeredgewidth=1.5)
    return picture
