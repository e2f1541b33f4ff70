"""Draw one recording's room, talkers and noises, and mix them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.random import Generator

from asdl.features import geometry
from asdl.features.arrays import Doubles, Floats
from asdl.features.errors import AsdlError
from asdl.pipeline.corpus.manifest import Rig
from asdl.pipeline.execution.threads import WorkContext
from asdl.pipeline.simulation import output, voices
from asdl.pipeline.simulation.scenario import Renderer, Scenario
from asdl.pipeline.simulation.varied import measured, noises
from asdl.pipeline.simulation.varied.acoustics import Acoustics, Diffuse, Shoebox, Spot

_SOUND_SUFFIXES = (".wav", ".flac", ".ogg", ".mp3")
_SHARE_TALKERLESS, _SHARE_OUT_OF_VIEW, _SHARE_WALKING = 0.15, 0.25, 0.15
_SHORTEST_PHRASE_S = 0.4
_LEAD_IN_S = 1  # a noise starts this early, so that the room is already full of it


@dataclass(frozen=True)
class VariedScenario(Scenario):
    sounds: Path | None = None
    responses: Path | None = None
    rt60_varies: bool = True
    distance: tuple[float, float] = (0.5, 5.0)


def rig_of_responses(folder: Path) -> Rig:
    mics = measured.read_mics(folder)
    view_deg = 360 if geometry.line_axis_deg(mics) != 90 else 180
    return Rig.model_validate(
        {"fps": 25, "field_of_view": view_deg, "array": {"mics": mics.tolist()}}
    )


def renderers(scenario: Scenario) -> dict[str, Renderer]:
    assert isinstance(scenario, VariedScenario)
    rng, rate = np.random.default_rng(scenario.seed), scenario.sample_rate
    mics = scenario.rig.settings(rate).array.positions
    talkers, sounds = voices.voices_by_split(scenario.speech, rng), _sounds_by_split(scenario, rng)
    if not scenario.test:
        talkers["train"] = talkers["val"] = talkers["train"] + talkers["test"]
    rooms = measured.read_rooms(scenario.responses, len(mics), rate) if scenario.responses else []
    diffuse = Diffuse(mics, rate, scenario.rig.speed_of_sound, rng)
    return {
        name: _Recording(scenario, name, mics, talkers[split], sounds[split], rooms, diffuse)
        for split in talkers
        for name in scenario.names(split)
    }


def _sounds_by_split(scenario: VariedScenario, rng: Generator) -> dict[str, list[Path]]:
    """A fifth of the clips are heard only in the test recordings, if there are any."""
    clips = []
    if scenario.sounds:
        found = sorted(scenario.sounds.rglob("[!.]*"))
        clips = [path for path in found if path.suffix.lower() in _SOUND_SUFFIXES]
        if len(clips) < 2:
            raise AsdlError(
                f"{scenario.sounds} holds {len(clips)} sounds. Give --sounds a folder with two or "
                "more WAV, FLAC, Ogg or MP3 files, at any depth."
            )
    clips = [clips[n] for n in rng.permutation(len(clips))]
    held = -(-len(clips) // 5) if scenario.test else 0
    return {"test": clips[:held], "train": clips[held:], "val": clips[held:]}


@dataclass(frozen=True)
class _Recording:
    scenario: VariedScenario
    name: str
    mics: Doubles
    talkers: list[voices.Voice]
    sounds: list[Path]
    rooms: list[measured.MeasuredRoom]
    diffuse: Diffuse

    @property
    def _samples(self) -> int:
        return round(self.scenario.seconds * self.scenario.sample_rate)

    def __call__(self, audio_path: Path, context: WorkContext) -> str:
        rng, rate = self.scenario.random(self.name), self.scenario.sample_rate
        room = self._room(rng)
        audio = np.zeros((len(self.mics), self._samples), np.float32)
        azimuths_deg = np.full(int(self._samples * self.scenario.rig.fps / rate), np.nan)
        if rng.random() >= _SHARE_TALKERLESS:
            self._talk(room, audio, azimuths_deg, rng)
        active = np.mean(~np.isnan(azimuths_deg))
        if active:
            audio /= audio.std() / np.float32(np.sqrt(active))
        for noise, snr_db in self._noises(room, rng):
            context.check()
            audio += noises.at_unit_level(noise) * np.float32(10 ** (-snr_db / 20))
        audio *= np.float32(10 ** (rng.normal(0, rng.uniform(0, 1.5), (len(audio), 1)) / 20))
        peak = 10 ** (rng.uniform(-40, -1) / 20)
        output.save_audio(audio_path, audio * np.float32(peak / np.abs(audio).max()), rate)
        return output.azimuth_labels(azimuths_deg)

    def _room(self, rng: Generator) -> Acoustics:
        if self.rooms:
            return self.rooms[rng.integers(len(self.rooms))]
        scenario = self.scenario
        rt60_s = 0.15 * 7 ** rng.random() if scenario.rt60_varies else scenario.rt60
        rate, speed = scenario.sample_rate, scenario.rig.speed_of_sound
        return Shoebox(self.mics, rate, speed, self.diffuse, rt60_s, scenario.distance, rng)

    def _talker_spot(self, room: Acoustics, rng: Generator) -> Spot:
        half_deg = self.scenario.rig.field_of_view / 2
        if rng.random() < _SHARE_OUT_OF_VIEW:  # but not behind an array that cannot tell
            half_deg = max(half_deg, 90 if geometry.line_axis_deg(self.mics) == 90 else 180)
        return room.spot(rng.uniform(-half_deg, half_deg), rng)

    def _talk(self, room: Acoustics, audio: Floats, azimuths_deg: Doubles, rng: Generator) -> None:
        """Add one to four people who take turns, and note where each frame's talker is."""
        rate, fps = self.scenario.sample_rate, float(self.scenario.rig.fps)
        count = rng.integers(1, 5)
        people = [self.talkers[n] for n in rng.integers(len(self.talkers), size=count)]
        spots = [self._talker_spot(room, rng) for _ in people]
        speeds, gains_db = np.exp(rng.normal(0, 0.11, count)), rng.normal(0, 2.5, count)
        frame, who = round(max(0, rng.uniform(-0.5, 1.5)) * fps), 0
        while (left_s := (len(azimuths_deg) - frame - 1) / fps) > _SHORTEST_PHRASE_S:
            seconds = min(left_s, rng.uniform(0.6, 2.5 if rng.random() < 0.7 else 6))
            phrase = people[who].phrase(seconds * speeds[who], rate, rng).astype(np.float32)
            phrase = noises.sped(phrase, speeds[who])[: int(seconds * rate)]
            dry, active = voices.gated(phrase.astype(float), rate, fps)
            if rng.random() < 0.3:  # with its breaths and its own room tone
                dry = phrase / max(phrase.std(), 1e-9)
            spot = spots[who]
            if rng.random() < _SHARE_WALKING:
                spot = room.walked(spot, seconds, rng)
            start_deg, end_deg = spot.azimuth_deg
            spots[who] = spot.at(end_deg)
            wet = noises.at_unit_level(room.hear(dry.astype(np.float32), spot, rng))
            gain = 10 ** (gains_db[who] / 20) * np.sqrt(len(dry) / wet.shape[1])
            output.mix_in(audio, wet * np.float32(gain), round(frame / fps * rate))
            passed_deg = geometry.wrapped_deg(np.linspace(start_deg, end_deg, len(active)))
            azimuths_deg[frame : frame + len(active)][active] = passed_deg[active]
            pause_s = rng.uniform(0.05, 1.0) if rng.random() < 0.9 else rng.uniform(1, 5)
            frame += len(active) + int(np.ceil(pause_s * fps))
            who = int(rng.integers(count))

    def _noises(self, room: Acoustics, rng: Generator) -> Iterator[tuple[Floats, float]]:
        """Each noise at the microphones, with its SNR in dB against the talkers as they speak."""
        rate, samples = self.scenario.sample_rate, self._samples
        longer = samples + _LEAD_IN_S * rate

        def from_a_place(dry: Floats) -> Floats:
            wet = room.hear(dry, room.spot(rng.uniform(-180, 180), rng), rng)
            return wet[:, longer - samples : longer]

        hiss = rng.standard_normal((len(self.mics), samples), np.float32)
        if rng.random() < 0.2:
            yield noises.coloured(hiss, rate, rng), rng.uniform(-3, 20)
        else:
            yield hiss, rng.uniform(25, 55)
        if rng.random() < 0.45:
            diffuse = noises.coloured(self.diffuse.read(samples, rng), rate, rng)
            if rng.random() < 0.25:
                diffuse *= noises.gusts(samples, rate, rng)
            yield diffuse, rng.uniform(2, 35)
        if rng.random() < 0.35:
            yield from_a_place(noises.machine(longer, rate, rng)), rng.uniform(0, 22)
        if rng.random() < 0.45:
            yield from_a_place(noises.events(longer, rate, self.sounds, rng)), rng.uniform(0, 16)
        if rng.random() < 0.08:
            crowd = [from_a_place(noises.babble(longer, rate, self.talkers, rng)) for _ in range(4)]
            yield np.sum([noises.at_unit_level(part) for part in crowd], axis=0), rng.uniform(8, 25)
        if rng.random() < 0.1:  # it comes through the cables, so at once on every channel
            gains = rng.uniform(0.5, 1, (len(self.mics), 1)).astype(np.float32)
            yield noises.hum(samples, rate, rng) * gains, rng.uniform(5, 35)
