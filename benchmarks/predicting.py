"""`asdl predict` on 16 channels with the small model and the shipped one, from start-up to exit."""

from pathlib import Path

from harness import asdl, noise_corpus, note, target


def run(folder: Path) -> None:
    store, out = folder / "predict.zarr", folder / "run"
    manifest = noise_corpus(folder, 1, 2)
    asdl("extract", "--manifest", manifest, "--store", store, "--features", "gcc-ref")
    asdl("train", "--store", store, "--model", "small", "--epochs", 1, "--out", out)
    for name, words in (("small", ("--run", out)), ("shipped", ("--line", "16:45cm"))):
        short, long = (
            asdl("predict", *words, audio, "--out", folder / "p.csv", "--overwrite")
            for audio in (noise_corpus(folder, 1, s).with_name("0.wav") for s in (60, 600))
        )
        note(f"{name}: 1 / 10 min of audio, s", f"{short.wall_s:.1f} / {long.wall_s:.1f}")
        target(f"{name}: times real time, for 10 min", 600 / long.wall_s, least=20)
        target(f"{name}: peak memory, 10 min / 1 min", long.peak_mb / short.peak_mb, most=1.2)
