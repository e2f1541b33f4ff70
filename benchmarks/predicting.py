"""`asdl predict` on 16 channels with the small model, from start-up to exit."""

from pathlib import Path

from harness import asdl, noise_corpus, note, target


def run(folder: Path) -> None:
    store, out = folder / "predict.zarr", folder / "run"
    manifest = noise_corpus(folder, 1, 2)
    asdl("extract", "--manifest", manifest, "--store", store, "--features", "gcc-ref")
    asdl("train", "--store", store, "--model", "small", "--epochs", 1, "--out", out)
    short, long = (
        asdl(
            "predict",
            "--run",
            out,
            noise_corpus(folder, 1, s).with_name("0.wav"),
            "--out",
            folder / f"{s}.csv",
        )
        for s in (60, 600)
    )
    note("1 / 10 min of audio, s", f"{short.wall_s:.1f} / {long.wall_s:.1f}")
    target("times real time, for 10 min", 600 / long.wall_s, least=20)
    target("peak memory, 10 min / 1 min", long.peak_mb / short.peak_mb, most=1.2)
