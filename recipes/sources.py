"""Gather what the shipped model learns from: voices, music and other sounds, as mono WAV files.

Each step leaves a folder that is either whole or absent, so a second call carries on.
"""

import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import soundfile
from scipy import ndimage, signal

RATE = 16000
# These are kept for testing: two talkers of LibriSpeech, every tenth of speechocean762, and ESC's
# later folds.
TEST_TALKERS, ONE_TESTED_IN, TRAINING_FOLDS = ("533", "2609"), 10, "123"
# Talkers are drawn alike, so those with much speech are listed several times.
LISTINGS = {"librispeech": 4, "picovoice": 16, "prompts": 3}
PROMPTS = "usr/share/asterisk/sounds"
LEAST_PROMPT_BYTES, PROMPTS_A_VOICE = 24_000, 50  # 3 s of G.722; shorter ones include beeps
MUSIC = (
    "usr/share/games/singularity/music",
    "usr/share/games/supertuxkart/data/music",
    "usr/share/hyperrogue/music",
)
NOT_CREATIVE_COMMONS = "kart_grand_prix", "klabauter_dance"
SAMPLES = "usr/share/sonic-pi/samples", "usr/share/games/minetest"
SOUND_FONT = "usr/share/sounds/sf2/FluidR3_GM.sf2"
SUNG = (52, 53, 54, 85, 91)  # General MIDI's programs that are voices
PIECE_S, PIECES_A_TRACK, TUNES = 12, 5, 300


def mono(path: Path) -> np.ndarray:
    sound, rate = soundfile.read(path, dtype="float32", always_2d=True)
    return signal.resample_poly(sound.mean(axis=1), RATE, rate)


def save(path: Path, sound: np.ndarray) -> None:
    if np.abs(sound).max(initial=0) > 1e-4:
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, 0.9 * sound / np.abs(sound).max(), RATE)


def trimmed(speech: np.ndarray) -> np.ndarray:
    """Without the silence at its ends, and at unit level."""
    power = ndimage.uniform_filter1d(speech**2, RATE // 25)
    first, last = np.flatnonzero(power > 0.03 * power.mean())[[0, -1]]
    kept = speech[max(first - RATE // 20, 0) : last + RATE // 20]
    return kept / kept.std()


def whispered(speech: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Noise in the speech's spectral envelope, with little of the first formant."""
    hz, _, spectra = signal.stft(speech, nperseg=256, fs=RATE)
    envelope = np.sqrt(ndimage.uniform_filter1d(np.abs(spectra) ** 2, 6, axis=0).clip(0))
    noise = signal.stft(rng.standard_normal(len(speech)), nperseg=256)[2]
    return signal.istft(envelope * noise * (hz**2 / (hz**2 + 700**2))[:, None], nperseg=256)[1]


def prompts(folder: Path) -> list[np.ndarray]:
    paths = [p for p in sorted(folder.glob("*.g722")) if p.stat().st_size > LEAST_PROMPT_BYTES]
    content = b"".join(p.read_bytes() for p in paths[:PROMPTS_A_VOICE] if "monkeys" not in p.name)
    command = "ffmpeg", "-v", "error", "-f", "g722", "-i", "-", "-f", "f32le", "-"
    decoded = subprocess.run(command, input=content, capture_output=True, check=True).stdout
    return [np.frombuffer(decoded, np.float32)]


def gather_speech(librispeech: Path, voices: Path, debian: Path, out: Path) -> None:
    rng = np.random.default_rng(0)

    def add(name: str, clips: Iterable[np.ndarray], listings: int) -> None:
        speech = np.concatenate([trimmed(clip) for clip in clips])
        for listing in range(listings):
            save(out / f"{name}-{listing}" / "speech.wav", speech)
        if rng.random() < 0.06 * listings:
            save(out / f"{name}-whisper" / "speech.wav", whispered(speech[: 30 * RATE], rng))

    for folder in sorted(librispeech.glob("[0-9]*")):
        if folder.name not in TEST_TALKERS:
            add(folder.name, map(mono, sorted(folder.rglob("*.flac"))), LISTINGS["librispeech"])
    for number, folder in enumerate(sorted(voices.glob("*/")), 1):
        if number % ONE_TESTED_IN:
            add(folder.name, map(mono, sorted(folder.glob("*.ogg"))), LISTINGS.get(folder.name, 1))
    for folder in sorted((debian / PROMPTS).glob("*/")):
        add(folder.name, prompts(folder), LISTINGS["prompts"])


def tune(rng: np.random.Generator) -> bytes:
    """A MIDI file's events: a melody on any instrument, at times with chords, bass and drums."""
    programs = np.setdiff1d(np.arange(128), SUNG)
    beat, root = int(rng.integers(12, 50)), int(rng.integers(45, 70))  # ticks of 10 ms
    scale = root + np.add.outer([-12, 0, 12], [0, 2, rng.choice([3, 4]), 5, 7, 9, 10]).ravel()
    timed = []
    # Each part's channel, chance, notes at once, and shift in semitones.
    for channel, chance, notes, shift in (
        (0, 1, 1, 0),
        (1, 0.4, 3, 0),
        (2, 0.3, 1, -18),
        (9, 0.3, 1, 0),
    ):
        if rng.random() > chance:
            continue
        timed.append((0, [0xC0 + channel, 0 if channel == 9 else rng.choice(programs)]))
        timed.append((0, [0xB0 + channel, 1, rng.choice([0, 40, 100])]))  # vibrato
        tick, degree, held = 0, 9, rng.uniform(0.5, 1)
        while tick < 100 * (PIECE_S - 1):
            length = (
                beat * notes * int(rng.choice([1, 1, 1, 2, 2, 4])) // int(rng.choice([1, 1, 2]))
            )
            degree = int(np.clip(degree + rng.integers(-3, 4), 0, len(scale) - 5))
            keys = rng.integers(35, 60, 1) if channel == 9 else scale[degree::2][:notes] + shift
            for key in keys if rng.random() > 0.1 else ():
                timed.append((tick, [0x90 + channel, key, rng.integers(60, 120)]))
                timed.append((tick + int(held * length), [0x80 + channel, key, 0]))
            tick += length
    events, last = [], 0
    for tick, message in sorted(timed, key=lambda event: event[0]):
        events += [0x80 + (tick - last) // 128, (tick - last) % 128, *map(int, message)]
        last = tick
    pause = 100 * PIECE_S - min(last, 100 * PIECE_S)
    return bytes([*events, 0x80 + pause // 128, pause % 128, 0xB0, 123, 0])


def played(font: Path, rng: np.random.Generator) -> np.ndarray:
    track = b"".join(tune(rng) for _ in range(TUNES)) + b"\0\xff\x2f\0"
    # One track, with 50 ticks to the half second of a beat.
    header = b"MThd\0\0\0\6\0\0\0\1\0\x32MTrk" + len(track).to_bytes(4)
    with tempfile.TemporaryDirectory() as folder:
        midi, wav = Path(folder, "tunes.mid"), Path(folder, "tunes.wav")
        midi.write_bytes(header + track)
        options = "-niq", "-R0", "-C0", "-r", str(RATE), "-F", wav
        subprocess.run(["fluidsynth", *options, font, midi], check=True)
        return mono(wav)


def gather_sounds(esc: Path, debian: Path, out: Path) -> None:
    """Files are drawn alike too: nearly half are music, and a third are ESC's."""
    rng = np.random.default_rng(0)
    for path in sorted(esc.rglob(f"[{TRAINING_FOLDS}]-*")):
        sound = mono(path)
        for listing in range(4):
            save(out / "esc" / f"{path.stem}-{listing}.wav", sound)
    for path in sorted(p for folder in MUSIC for p in (debian / folder).rglob("*.ogg")):
        if path.stem in NOT_CREATIVE_COMMONS:
            continue
        with soundfile.SoundFile(path) as track:
            rate, frames = track.samplerate, PIECE_S * track.samplerate
            for start in np.linspace(0, track.frames, PIECES_A_TRACK, endpoint=False, dtype=int):
                track.seek(start)
                piece = track.read(frames, "float32", always_2d=True).mean(axis=1)
                save(
                    out / "music" / f"{path.stem}-{start}.wav",
                    signal.resample_poly(piece, RATE, rate),
                )
    for path in sorted(p for folder in SAMPLES for p in (debian / folder).rglob("*")):
        if path.suffix in (".flac", ".ogg") and "choir" not in path.name:
            save(out / "samples" / f"{path.stem}.wav", mono(path))
    for number, piece in enumerate(np.array_split(played(debian / SOUND_FONT, rng), TUNES)):
        save(out / "tunes" / f"{number}.wav", piece)


def once(out: Path, gather: Callable[[Path], None]) -> Path:
    if not out.exists():
        unfinished = out.with_suffix(".unfinished")
        shutil.rmtree(unfinished, ignore_errors=True)
        gather(unfinished)
        unfinished.rename(out)
    return out
