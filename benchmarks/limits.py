"""Very many recordings, and a very long one."""

from pathlib import Path

from harness import asdl, noise_corpus, note, target

from asdl.pipeline.corpus.manifest import read_manifest, write_manifest


def many(folder: Path) -> None:
    path = noise_corpus(folder, 1, 21)
    manifest, seconds = read_manifest(path), {}
    for count in (1000, 10_000):
        takes = [manifest.recordings[0].model_copy(update={"id": f"r{n}"}) for n in range(count)]
        write_manifest(path.with_name("many.yaml"), manifest, takes, "")
        words = ("--mics", "2..16", "--snr", "all", "--store", folder / "many.zarr", "--dry-run")
        seconds[count] = asdl("extract", "--manifest", path.with_name("many.yaml"), *words).wall_s
    note(
        "planning 1,000 / 10,000 recordings, 6 SNRs, s",
        f"{seconds[1000]:.1f} / {seconds[10_000]:.1f}",
    )
    target("time ratio", seconds[10_000] / seconds[1000], most=11)


def hour(folder: Path) -> None:
    short, long = (
        asdl(
            "extract",
            "--manifest",
            noise_corpus(folder, 1, seconds),
            "--features",
            "gcc-ref",
            "--store",
            folder / f"{seconds}.zarr",
        )
        for seconds in (60, 3600)
    )
    note("one hour of RF64, gcc-ref: wall s; peak MB", f"{long.wall_s:.0f}; {long.peak_mb:.0f}")
    target("peak memory, an hour / a minute", long.peak_mb / short.peak_mb, most=1.2)
