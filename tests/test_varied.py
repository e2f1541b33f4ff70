"""The varied simulator: its rooms, noises and meetings."""

import tracemalloc
from itertools import combinations

import numpy as np
import pyroomacoustics as pra
import pytest
import soundfile as sf
import twins
import yaml
from corpora import matches, refused, run, tree
from scipy import signal

from asdl.features.geometry import direction, wrapped_deg
from asdl.pipeline import simulate
from asdl.pipeline.simulation.varied.acoustics import Diffuse, Shoebox
from asdl.pipeline.simulation.varied.turns import take_turns

RATE, FPS = 8000, 25
HOP = RATE // FPS
RING = np.array([[0.1, 0, 0], [0, 0.1, 0], [-0.1, 0, 0], [0, -0.1, 0]])
LINE = np.array([[0, -0.1, 0], [0, 0, 0], [0, 0.1, 0]])
GRID_DEG = np.arange(-180, 180)
PLACES_DEG = range(-180, 180, 15)


def rig(folder, mics=RING, field_of_view=360):
    keys = {"fps": FPS, "field_of_view": field_of_view, "array": {"mics": mics.tolist()}}
    (folder / "rig.yaml").write_text(yaml.safe_dump(keys))
    return folder / "rig.yaml"


def responses(folder, places_deg=PLACES_DEG):
    """At twice the rate: a click that comes 0.1 s late, and its echo from the side."""
    folder.mkdir()
    np.savetxt(folder / "mics.csv", RING, delimiter=",", header="x,y,z")
    click = signal.unit_impulse(2400, 1600)
    for place in places_deg:
        direct = twins.plane_wave(RING, place, 2 * RATE, source=click)
        echo = twins.plane_wave(RING, place + 90, 2 * RATE, source=np.roll(click, 200))
        sf.write(folder / f"{place}.wav", (0.5 * direct + 0.1 * echo).T, 2 * RATE, "FLOAT")
    rows = "".join(f"{place}.wav,{place}\n" for place in places_deg)
    (folder / "sources.csv").write_text("file,azimuth_deg\n" + rows)
    return folder


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    return responses(tmp_path_factory.mktemp("measured") / "room")


def made(out, **options):
    """By id: the audio (channel, sample), and the labels' rows (frame, active, azimuth, talker)."""
    simulate(out, **{"train": 1, "val": 0, "test": 0, "seconds": 4, "sample_rate": RATE} | options)
    return {
        path.stem: (
            sf.read(path)[0].T,
            np.genfromtxt(out / "labels" / f"{path.stem}.csv", delimiter=",", skip_header=1),
        )
        for path in matches(out, "audio/*")
    }


def counts(rows):
    return np.bincount(rows[:, 0].astype(int), rows[:, 1])


def frames_of(audio):
    return audio.reshape(len(audio), -1, HOP)


def heard_deg(audio, frames):
    """Where SRP-PHAT over those frames peaks."""
    spectra = np.fft.rfft(frames_of(audio)[:, frames] * np.hanning(HOP))[..., 12:140]
    phasors = spectra / np.abs(spectra).clip(1e-20)
    lead_s = direction(GRID_DEG) @ RING.T / 343
    steering = np.exp(-2j * np.pi * lead_s[..., None] * np.fft.rfftfreq(HOP, 1 / RATE)[12:140])
    covariance = np.einsum("mtf,ntf->mnf", phasors, phasors.conj())
    return GRID_DEG[
        np.einsum("amf,mnf,anf->a", steering, covariance, steering.conj()).real.argmax()
    ]


def errors_deg(audio, rows):
    """For each labelled direction from which someone speaks alone for long enough."""
    alone = rows[(rows[:, 1] == 1) & (counts(rows)[rows[:, 0].astype(int)] == 1)]
    places = np.round(alone[:, 2] / 2) * 2
    return [
        abs(wrapped_deg(heard_deg(audio, alone[places == place, 0].astype(int)) - place))
        for place in np.unique(places)
        if (places == place).sum() >= 8
    ]


def seats_deg(rows):
    return np.unique(rows[rows[:, 1] == 1, 2])


def least_apart_deg(azimuths_deg):
    return min(abs(wrapped_deg(a - b)) for a, b in combinations(azimuths_deg, 2))


@pytest.mark.parametrize("talkers", [{}, {"talkers": 2}], ids=["varied", "meeting"])
@pytest.mark.parametrize("room", ["simulated", "measured"])
def test_the_direct_sound_comes_from_the_labelled_direction(tmp_path, measured, room, talkers):
    options = {"responses": measured}
    if room == "simulated":
        options = {"array": rig(tmp_path), "rt60": 0.15, "distance": (1, 1.5)}
    corpus = made(tmp_path / "c", train=6, noise="quiet", **options, **talkers)
    errors = [error for recording in corpus.values() for error in errors_deg(*recording)]
    assert len(errors) >= 6 and max(errors) < 5


def test_a_walker_is_heard_along_the_way():
    rng = np.random.default_rng(0)
    room = Shoebox(RING, RATE, 343, Diffuse(RING, RATE, 343, rng), 0.15, (1, 1), rng)
    dry = rng.standard_normal(2 * RATE, np.float32)
    wet = room.hear(dry, room.spot(160, rng).at(160, 220), rng)[:, : len(dry)]
    heard = [heard_deg(wet, np.arange(first, first + 10)) for first in (0, 20, 40)]
    assert np.abs(wrapped_deg(heard - np.array([166, 190, 214]))).max() < 4


def test_speech_arrives_when_it_is_labelled(tmp_path, measured):
    [(audio, rows)] = made(
        tmp_path, responses=measured, talkers=2, seconds=12, noise="quiet"
    ).values()
    power, speaks = np.square(frames_of(audio)).mean(axis=(0, 2)), counts(rows) > 0
    after_speech = np.roll(speaks, 1)  # which holds its echo
    assert power[~speaks & ~after_speech].max() < 1e-4 * power[speaks].mean()
    assert power[speaks & ~after_speech].min() > 1e-3 * power[speaks].mean()


@pytest.mark.parametrize("rt60_s", [0.2, 0.5, 1.0])
def test_reverberation_lasts_about_as_long_as_asked(rt60_s):
    rng, rate, found = np.random.default_rng(0), 16000, []
    diffuse = Diffuse(RING, rate, 343, rng)
    for _ in range(8):
        room = Shoebox(RING, rate, 343, diffuse, rt60_s, (1, 3), rng)
        response = room.hear(np.float32([1, 0]), room.spot(0, rng), rng)[0]
        band = signal.sosfilt(
            signal.butter(2, (350, 1400), "band", fs=rate, output="sos"), response
        )
        found.append(pra.experimental.measure_rt60(band, rate, 20))
    assert np.median(found) == pytest.approx(rt60_s, rel=0.2)


def test_some_recordings_have_no_talker_and_some_talkers_are_out_of_view(tmp_path):
    corpus = made(tmp_path / "c", array=rig(tmp_path, LINE, 60), varied=True, train=40, seconds=3)
    assert 4 <= sum(not rows[:, 1].any() for _, rows in corpus.values()) <= 16  # a quarter
    assert all(0.009 < np.abs(audio).max() < 0.9 for audio, _ in corpus.values())
    assert all(counts(rows).max() <= 1 for _, rows in corpus.values())
    firsts = [rows[rows[:, 1] == 1, 2][:1] for _, rows in corpus.values()]
    aside_deg = np.abs(np.concatenate(firsts))
    assert 0.03 < np.mean(aside_deg > 30) < 0.4 and aside_deg.max() <= 90


def tones(folder, pitches_hz):
    """A folder for each pitch, so that it serves as speech or as sounds."""
    for pitch_hz in pitches_hz:
        (folder / str(pitch_hz)).mkdir(parents=True)
        tone = 0.5 * np.sin(2 * np.pi * pitch_hz * np.arange(3 * RATE) / RATE)
        sf.write(folder / str(pitch_hz) / "a.wav", tone, RATE)
    return folder


def test_sounds_never_cross_between_training_and_test(tmp_path, measured):
    """Inverting a clip shows where it is heard."""
    sounds = tones(tmp_path / "sounds", [300, 500, 900])
    options = {"responses": measured, "sounds": sounds, "noise": "sounds:0", "seconds": 12}
    options |= {"train": 2, "val": 1, "test": 2}
    before, splits = made(tmp_path / "before", **options), []
    for clip in sorted(sounds.glob("*/a.wav")):
        sf.write(clip, -sf.read(clip)[0], RATE)
        after = made(tmp_path / clip.parent.name, **options)
        changed = [name for name in after if not np.array_equal(after[name][0], before[name][0])]
        splits.append({name.startswith("test") for name in changed})
        before = after
    assert sorted(splits, key=max) == [{False}, {False}, {True}]


def test_a_meetings_talkers_have_their_own_voices_and_test_has_others(tmp_path, measured):
    speech = tones(tmp_path / "speech", range(500, 3500, 500))
    options = {"talkers": 3, "overlap": 0, "seconds": 8, "test": 1, "noise": "quiet"}
    pitches = []
    for audio, rows in made(tmp_path / "c", responses=measured, speech=speech, **options).values():
        pitch_hz = np.abs(np.fft.rfft(frames_of(audio)[0])).argmax(axis=1) * FPS
        pitches += [np.median(pitch_hz[rows[:, 3] == talker]) for talker in (1, 2, 3)]
    assert sorted(pitches) == list(range(500, 3500, 500))
    words = ("simulate", "--out", tmp_path / "d", "--speech", speech, "--talkers", 4)
    assert "6 talkers. --talkers 4 needs 8" in refused(*words)


@pytest.mark.parametrize("words", [["--varied"], ["--talkers", 2, "--overlap", 0.2]])
def test_the_same_options_give_the_same_corpus(tmp_path, words):
    words = ["simulate", *words, "--array", rig(tmp_path), "--sample-rate", RATE, "--seconds", 4]
    words += ["--train", 2, "--val", 0, "--test", 1, "--out"]
    run(*words, tmp_path / "a")
    run(*words, tmp_path / "b")
    run(*words, tmp_path / "c", "--seed", 1)
    assert tree(tmp_path / "a") == tree(tmp_path / "b")
    assert len(tree(tmp_path / "a")) == 7
    assert tree(tmp_path / "a")["audio/test01.wav"] != tree(tmp_path / "c")["audio/test01.wav"]
    assert "holds this simulation" in run(*words, tmp_path / "a").output
    assert "holds something else" in refused(*words, tmp_path / "a", "--noise", "quiet")


class Hiss:
    def phrase(self, seconds, rate, rng):
        return rng.standard_normal(int(seconds * rate))


@pytest.mark.parametrize(
    ("talkers", "overlap"), [(1, 0), (2, 0), (2, 0.15), (4, 0.15), (2, 0.5), (8, 0.3)]
)
def test_turns_overlap_by_the_share_asked_for(talkers, overlap):
    frames, rng = 300 * FPS, np.random.default_rng(0)
    speaks, lengths_s = np.zeros((frames, talkers), int), []
    for turn in take_turns([Hiss()] * talkers, overlap, frames, 1000, FPS, rng):
        speaks[turn.first : turn.first + len(turn.active), turn.talker] += turn.active
        lengths_s.append(len(turn.active) / FPS)
    at_once = speaks.sum(axis=1)
    assert (speaks.max(axis=0) == 1).all() and at_once.max() == (2 if overlap else 1)
    assert np.mean(at_once[at_once > 0] == 2) == pytest.approx(overlap, abs=0.02)
    assert np.mean((np.array(lengths_s) >= 1) & (np.array(lengths_s) <= 8)) > 0.8


def test_everyone_speaks_in_the_shortest_meeting():
    for seed in range(100):
        turns = take_turns([Hiss()] * 8, 0, 16 * FPS, 1000, FPS, np.random.default_rng(seed))
        assert {turn.talker for turn in turns} == set(range(8))


@pytest.mark.parametrize(
    ("mics", "field_of_view", "talkers", "apart_deg", "within_deg"),
    [(RING, 360, 8, 30, 180), (RING, 100, 3, 30, 50), (LINE, 55, 5, 30, 90), (LINE, 55, 8, 25, 90)],
)
def test_seats_are_apart(tmp_path, caplog, mics, field_of_view, talkers, apart_deg, within_deg):
    array = rig(tmp_path, mics, field_of_view)
    options = {"talkers": talkers, "seconds": 2 * talkers, "rt60": 0.15, "noise": "quiet"}
    [(_, rows)] = made(tmp_path / "c", array=array, **options).values()
    seats = seats_deg(rows)
    assert len(seats) == len(np.unique(rows[rows[:, 1] == 1, 2:], axis=0)) == talkers
    assert least_apart_deg(seats) > apart_deg - 0.02 and np.abs(seats).max() <= within_deg
    assert ("only 25° apart" in caplog.text) == (apart_deg < 30)


@pytest.mark.parametrize("kind", ["fan", "diffuse", "sounds", "babble", "hum", "pink"])
@pytest.mark.parametrize("talkers", [{}, {"talkers": 2}], ids=["varied", "meeting"])
def test_noise_is_at_the_snr_asked_for(tmp_path, measured, kind, talkers):
    """The same seed gives the same speech, which can then be taken out."""
    options = {"responses": measured, "seconds": 6, **talkers}
    [(speech, rows)] = made(tmp_path / "a", noise="quiet", **options).values()
    [(mixed, _)] = made(tmp_path / "b", noise=f"{kind}:5", **options).values()
    speech *= (mixed * speech).sum(axis=1, keepdims=True) / (speech**2).sum(axis=1, keepdims=True)
    snr = np.var(speech) / np.mean(counts(rows) > 0) / np.var(mixed - speech)
    assert 10 * np.log10(snr) == pytest.approx(5, abs=0.5)


def test_a_fan_stands_apart_from_every_talker(tmp_path, measured):
    corpus = made(tmp_path, responses=measured, talkers=4, seconds=8, train=6, noise="fan:0")
    for audio, rows in corpus.values():
        fan_deg = heard_deg(audio, np.flatnonzero(counts(rows) == 0))
        assert least_apart_deg([fan_deg, *seats_deg(rows)]) >= 28


def test_a_long_meeting_has_steady_noise_and_takes_little_memory(tmp_path, measured):
    options = {"talkers": 3, "seconds": 600, "train": 1, "val": 0, "test": 0, "noise": "fan:-20"}
    speech = tones(tmp_path / "speech", [500, 1000, 1500])
    tracemalloc.start()
    simulate(tmp_path / "c", responses=measured, speech=speech, sample_rate=RATE, **options)
    _, most_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    audio = sf.read(tmp_path / "c/audio/train01.wav", dtype="float32")[0].T
    assert audio.shape == (4, 600 * RATE) and most_bytes < audio.nbytes / 2
    power = np.square(frames_of(audio)).mean(axis=(0, 2))
    assert power[20 * FPS :: 20 * FPS].mean() == pytest.approx(power.mean(), rel=0.25)  # the seams
    assert power.min() > 0.2 * power.mean()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--talkers 9", "Give 1 to 8"),
        ("--talkers 0", "Give 1 to 8"),
        ("--talkers 2 --overlap 15", "Give 0 to 0.5"),
        ("--talkers 1 --overlap 0.1", "--talkers 2 or more"),
        ("--overlap 0.1", "Add --talkers"),
        ("--talkers 7", "--seconds 14 or more"),
        ("--varied --seconds 301", "up to 300"),
        ("--talkers 2 --seconds 601", "2 to 600"),
        ("--noise fan", "as in fan:5"),
        ("--noise rain:5", "one of fan"),
        ("--noise quiet:5", "Give quiet"),
        ("--noise fan:nan", "Give -20 to 40"),
        ("--noise fan:5 --sounds nowhere", "Leave out --sounds"),
        ("--sounds nowhere", "holds 0 sounds"),
        ("--responses nowhere", "has no mics.csv"),
        ("--responses nowhere --rt60 0.5", "Leave out --array"),
        ("--rt60 0.05", "add --varied"),
        ("--task seld --talkers 2", "not for the task seld"),
    ],
)
def test_bad_options(tmp_path, words, message):
    assert message in refused("simulate", "--out", tmp_path / "c", *words.split())
    assert not tree(tmp_path)


@pytest.mark.parametrize(
    ("sources", "message"),
    [
        ("name,angle\n0.wav,0", "columns file and azimuth_deg"),
        ("file,azimuth\n0.wav,", "line 2: azimuth is ''"),
        ("file,azimuth\n0.wav,900", "from -360 to 360"),
        ("file,azimuth\n,90", "line 2: file is ''"),
        ("file,azimuth\ngone.wav,0", "gone.wav"),
        ("file,azimuth\nmono.wav,0", "has 1 channels"),
        ("file,azimuth\n0.wav,0\nsilent.wav,90", "silent.wav is silent"),
        ("file,azimuth\n0.wav,0\n0.wav,360", "fewer than 2 directions"),
    ],
)
def test_bad_responses(tmp_path, sources, message):
    folder = responses(tmp_path / "room", [0])
    sf.write(folder / "mono.wav", np.ones(99), RATE)
    sf.write(folder / "silent.wav", np.zeros((99, 4)), RATE)
    (folder / "sources.csv").write_text(sources)
    words = ("--responses", folder, "--talkers", 2, "--sample-rate", RATE, "--out", tmp_path / "c")
    assert message in refused("simulate", *words)
    assert not tree(tmp_path / "c")
