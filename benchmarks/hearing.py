"""What the shipped model finds among other sounds, in crowds, on lines and bodies, and in takes.

Each variable names a folder. ASDL_RESPONSES has measured responses; ASDL_CLIPS has music/SET/*.wav
and speech/SET/*.wav, at 16 kHz; ASDL_SOUNDS has ESC-10; ASDL_AIRA and ASDL_RESPEAKER have real
recordings; and ASDL_BODIES has corpora called `<body>-<noise>`.

`python benchmarks/hearing.py SECTION...` needs less of asdl than run.py, so it can measure 0.2.0.
"""

import sys
from itertools import cycle, product
from pathlib import Path

import numpy as np
import soundfile
import takes
import yaml
from harness import note, outside, target
from numpy.random import Generator
from scipy import ndimage, signal
from takes import FPS, FRAME, RATE

from asdl.features.arrays import Doubles, Floats
from asdl.features.geometry import direction, wrapped_deg
from asdl.models import Found, Locator
from asdl.pipeline.corpus.coordinates import line
from asdl.pipeline.simulation.varied import measured
from asdl.pipeline.simulation.varied.acoustics import Acoustics

_TOLERANCE_DEG, _UNDER_DB, _LONGEST_S = 10, 5, 8
_CROWDS, _CROWD_S = 12, 10
_AIRA = {  # the side of the triangle in metres, and the talkers' azimuths
    "clean-1source": (0.18, [-60]),
    "noisy-1source": (0.21, [0]),
    "noisy-2source": (0.21, [30, -90]),
}
_RESPEAKER_UP_DEG = np.array([20, 35, 50])
_HALL_MICS = 0.02875 * np.array([[-1, 1, 0], [-1, -1, 0], [1, -1, 0], [1, 1, 0]])


def _rooms(responses: Path) -> tuple[Doubles, list[measured.MeasuredRoom]]:
    mics = measured.read_mics(responses)
    return mics, measured.read_rooms(responses, len(mics), RATE)


def _clips(folder: Path) -> list[Path]:
    return sorted(folder.rglob("*.wav"))


def _places_deg(count: int, apart_deg: int, rng: Generator) -> Doubles:
    """At random among the multiples of an angle, since measured rooms have sources every 30°."""
    return wrapped_deg(apart_deg * rng.permutation(360 // apart_deg)[:count])


def _dry(path: Path) -> tuple[Floats, np.ndarray]:
    """A clip with a second's silence on each side, and which of its frames are loud."""
    clip, rate = soundfile.read(path, dtype="float32")
    clip = signal.resample_poly(clip[: _LONGEST_S * rate], RATE, rate)
    clip = np.pad(clip / clip.std(), (RATE, RATE + -len(clip) % FRAME))
    return clip, clip.reshape(-1, FRAME).std(axis=1) > 0.15


def _beside(audio: Floats, other: Floats | Doubles, under_db: float) -> Floats:
    """With another sound throughout. The level of the first is that between its silences."""
    gain = audio[:, RATE:-RATE].std() / other.std() * 10 ** (-under_db / 20)
    return (audio + gain * other).astype(np.float32)


def _in_quiet(audio: Floats, rng: Generator) -> Floats:
    return _beside(audio, rng.standard_normal(audio.shape, np.float32), takes.NOISES["quiet"])


def sounds(_: Path) -> None:
    """Each clip is played in a measured room: alone, beside a fan, and if speech, over music."""
    if not (paths := outside("ASDL_RESPONSES", "ASDL_CLIPS", "ASDL_SOUNDS")):
        return
    (mics, rooms), clips = _rooms(paths[0]), paths[1]
    folders = sorted([*clips.glob("music/*"), *clips.glob("speech/*")])
    sets = {f"{folder.parent.name}, {folder.name}": _clips(folder) for folder in folders}
    sets["ESC-10, fold 4"] = sorted(paths[2].glob("*/4-*"))
    locator, tunes = Locator(mics, RATE), _clips(clips / "music")
    for name, some in sets.items():
        rng, is_speech = np.random.default_rng(0), name.startswith("speech")
        called, live, errors_deg = {}, {}, {}
        for path, room in zip(some, cycle(rooms)):
            (dry, loud), (own_deg, other_deg) = _dry(path), _places_deg(2, 30, rng)
            spot = room.spot(own_deg, rng)
            alone = _in_quiet(0.05 * room.hear(dry, spot, rng)[:, : len(dry)], rng)
            others = {"beside a fan": takes.pinkened(rng.standard_normal(len(dry)))}
            if is_speech:
                tune = _dry(tunes[rng.integers(len(tunes))])[0][RATE:-RATE]
                others["over music"] = np.resize(tune, len(dry))
            heard = {"alone": alone}
            for how, other in others.items():
                other = room.hear(other.astype(np.float32), room.spot(other_deg, rng), rng)
                heard[how] = _beside(alone, other[:, : len(dry)], _UNDER_DB)
            for how, audio in heard.items():
                found = locator(audio)
                called.setdefault(how, []).extend(found.confidence[loud] >= 0.5)
                if not is_speech:
                    stream = locator.stream()
                    confidence = np.append(stream.push(audio).confidence, stream.close().confidence)
                    live.setdefault(how, []).extend(confidence[loud] >= 0.5)
                apart_deg = np.abs(wrapped_deg(found.azimuth[loud] - spot.azimuth_deg[0]))
                errors_deg.setdefault(how, []).extend(apart_deg)
        for how, frames in called.items():
            if is_speech:
                error = f"{np.nanmean(errors_deg[how]):.2f}°"
                note(f"{name}, {how}: found, and mean error", f"{np.mean(frames):.1%}, {error}")
            else:
                most = 3 if how == "alone" else 5
                target(f"{name}, {how}: % called speech", 100 * np.mean(frames), most=most)
                note(f"{name}, {how}: the same, live", f"{np.mean(live[how]):.1%}")


def _talk(clips: list[Path], pauses: bool, rng: Generator) -> tuple[Floats, np.ndarray]:
    """As `_dry`, from clips that lie together. Pauses within a clip are kept, or cut out."""
    first, dry, loud = rng.integers(len(clips)), np.empty(0, np.float32), np.empty(0, bool)
    while len(loud) < _CROWD_S * FPS:
        speech, own = takes.phrase(clips[max(first - 2, 0) : first + 3], _CROWD_S * FPS, rng)
        kept = own | (pauses & (own.cumsum() > 0) & (own[::-1].cumsum()[::-1] > 0))
        dry, loud = np.append(dry, speech[np.repeat(kept, FRAME)]), np.append(loud, own[kept])
    return np.pad(dry[: _CROWD_S * RATE], RATE), np.pad(loud[: _CROWD_S * FPS], FPS)


def _crowd_counts(
    locator: Locator, room: Acoustics, count: int, clips: list[Path], dense: bool, rng: Generator
) -> list[int]:
    """Talker-frames that are found, and all of them; answers that are false, and all of them.

    An answer is false unless it is near a talker who speaks within 0.2 s of it.
    """
    spots = [room.spot(deg, rng) for deg in _places_deg(count, 30 if dense else 60, rng)]
    voices, active = zip(*(_talk(clips, not dense, rng) for _ in spots), strict=True)
    wet = [room.hear(x, spot, rng)[:, : len(x)] for x, spot in zip(voices, spots, strict=True)]
    found = locator(_in_quiet(sum(0.02 * part / part.std() for part in wet), rng))
    true_deg, active = np.array([[spot.azimuth_deg[0]] for spot in spots]), np.array(active)
    near = np.abs(wrapped_deg(found.azimuth - true_deg)) <= _TOLERANCE_DEG  # (talker, answer)
    answered = [np.isin(np.arange(active.shape[1]), found.frame[own]) for own in near]
    lately = ndimage.maximum_filter1d(active, 2 * round(0.2 * FPS) + 1)
    false = ~(near & lately[:, found.frame]).any(axis=0)
    return [(active & answered).sum(), active.sum(), false.sum(), len(found)]


def _mean_deg(azimuths_deg: Doubles) -> float:
    return float(np.angle(np.exp(1j * np.radians(azimuths_deg)).mean(), deg=True))


def _note_tracks(name: str, found: Found, true_deg: Doubles) -> None:
    tracks = [found.azimuth[found.talker == number] for number in np.unique(found.talker)]
    words = [f"{_mean_deg(track):.0f}° for {len(track) / FPS:.1f} s" for track in tracks]
    note(f"{name}, at {', '.join(f'{a:g}°' for a in true_deg)}: tracks", ", ".join(words) or "none")


def crowds(_: Path) -> None:
    """Equally loud talkers, 60° apart or more, who all talk throughout.

    Simulated rooms have an RT60 of 0.3 s. A dense crowd is simulated too, but its talkers may be
    30° apart, and their pauses are cut out.
    """
    if not (paths := outside("ASDL_RESPONSES", "ASDL_CLIPS", "ASDL_AIRA")):
        return
    (mics, rooms), clips = _rooms(paths[0]), _clips(paths[1] / "speech")
    locator = Locator(mics, RATE, talkers=4)
    for kind, (count, least) in product(("simulated", "measured", "dense"), ((3, 90), (4, 80))):
        rng, counts = np.random.default_rng(count), []
        for n in range(_CROWDS):
            room = rooms[n % len(rooms)] if kind == "measured" else takes.shoebox(mics, rng, 0.3)
            counts.append(_crowd_counts(locator, room, count, clips, kind == "dense", rng))
        hits, spoken, false, answers = np.sum(counts, axis=0)
        found, wrong = 100 * hits / spoken, 100 * false / max(answers, 1)
        if kind == "simulated":
            target(f"{count} talkers, {kind}: % of talker-frames found", found, least=least)
            target(f"{count} talkers, {kind}: % of answers false", wrong, most=5)
        else:
            note(f"{count} talkers, {kind}: found, and false", f"{found:.1f}%, {wrong:.1f}%")
    for name, (side_m, true_deg) in _AIRA.items():
        audio, rate = soundfile.read(paths[2] / f"{name}.flac")
        triangle = side_m * np.array([[0, 0, 0], [0, 1, 0], [-0.866, 0.5, 0]])
        _note_tracks(f"AIRA {name}", Locator(triangle, rate, talkers=3)(audio.T), true_deg)


def short_lines(_: Path) -> None:
    """A level talker 2 m away in free space, every 15° out to 60° on each side."""
    if not (paths := outside("ASDL_CLIPS")):
        return
    clips, rng = _clips(paths[0] / "speech"), np.random.default_rng(0)
    for name in ("2:6cm", "2:8cm", "2:10cm", "4:6cm", "4:8cm", "4:10cm"):
        mics, errors_deg = line(name), []
        locator = Locator(mics, RATE)
        for azimuth_deg in range(-60, 61, 15):
            dry, loud = _dry(clips[rng.integers(len(clips))])
            late_s = (np.linalg.norm(2 * direction(azimuth_deg) - mics, axis=1) - 2) / 343
            cycles = np.outer(late_s, np.fft.rfftfreq(len(dry), 1 / RATE))
            wet = 0.05 * np.fft.irfft(np.fft.rfft(dry) * np.exp(-2j * np.pi * cycles))
            found = locator(_in_quiet(wet, rng))
            errors_deg.append(np.abs(found.azimuth[loud] - azimuth_deg).mean())
        target(f"line {name}: mean error at the worst azimuth, °", np.max(errors_deg), most=2)


def real(_: Path) -> None:
    """Each talker of a take has the errors of the mean of the answers within 20° of them."""
    if not (paths := outside("ASDL_RESPEAKER")):
        return
    errors_deg = []
    for take in takes.respeaker_takes(paths[0]):
        found, true_deg = Locator(take.mics, RATE, talkers=3)(take.audio), take.azimuths_deg[0]
        _note_tracks(take.name, found, true_deg)
        elevation = getattr(found, "elevation", np.full(len(found), np.nan))  # 0.2.0 has none
        for azimuth_deg, up_deg in zip(true_deg, _RESPEAKER_UP_DEG, strict=False):
            apart_deg = wrapped_deg(found.azimuth - azimuth_deg)
            if (own := np.abs(apart_deg) < 20).any():
                errors_deg.append([apart_deg[own].mean(), elevation[own].mean() - up_deg])
                errors = "{:+.1f}°, {:+.1f}°".format(*errors_deg[-1])
            else:
                errors_deg.append([np.nan, np.nan])
                errors = "not found"
            note(f"  at {azimuth_deg:g}°, {up_deg}° up: errors", errors)
    errors_deg = np.abs(errors_deg)
    target("talkers not found", np.isnan(errors_deg[:, 0]).sum(), most=0)
    note("mean error in azimuth, °", f"{np.nanmean(errors_deg[:, 0]):.2f}")
    target("mean error in elevation, °", np.nanmean(errors_deg[:, 1]), most=6)
    audio, rate = soundfile.read(paths[0] / "no-talker.flac")
    called = Locator(_HALL_MICS, rate)(audio.T).confidence >= 0.5
    target("no talker: frames called speech", called.sum(), most=0)


def bodies(_: Path) -> None:
    """Mean errors over all frames of speech. A head's sources must be level, and in front."""
    if not (paths := outside("ASDL_BODIES")):
        return
    for path in sorted(paths[0].glob("*-*/*.yaml")):
        manifest, folder, errors_deg = yaml.safe_load(path.read_text()), path.parent, []
        array = manifest["array"]
        name = array.get("name", "")
        if name.endswith(".sofa"):
            locator, most_deg = Locator(array=folder / name, sample_rate=RATE), [2]
        elif name:
            locator = Locator(array=name, sample_rate=RATE)
            most_deg = [4] if name == "head" else [3, 4]
        else:
            locator, most_deg = Locator(array["mics"], RATE, body=array["body"]), [3, 4]
        for recording in manifest["recordings"]:
            found = locator(soundfile.read(folder / recording["audio"], dtype="float32")[0].T)
            true = np.genfromtxt(folder / recording["labels"], delimiter=",", names=True)
            apart_deg = found.azimuth - true["azimuth"], found.elevation - true["elevation"]
            errors_deg.append(np.abs(wrapped_deg(apart_deg))[:, true["active"] == 1])
        errors_deg = np.concatenate(errors_deg, axis=1)[: len(most_deg)]
        means_deg = np.nanmean(errors_deg, axis=1)
        if withheld := np.isnan(errors_deg[0]).mean():
            note(f"{folder.name}: speech that is withheld", f"{withheld:.1%}")
        for angle, mean, most in zip(("azimuth", "elevation"), means_deg, most_deg, strict=False):
            target(f"{folder.name}: mean error in {angle}, °", mean, most=most)


SECTIONS = {
    "sounds": sounds,
    "crowds": crowds,
    "short-lines": short_lines,
    "real": real,
    "bodies": bodies,
}

if __name__ == "__main__":
    for section in sys.argv[1:]:
        SECTIONS[section](Path())
