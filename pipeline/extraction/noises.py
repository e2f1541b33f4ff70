"""Find the noises that a command asks for, and give each recording its own draw of them."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from asdl.features import geometry
from asdl.features.errors import AsdlError
from asdl.features.noise import DIFFUSE, SOUND_FIELDS, SoundField
from asdl.features.segments import seed_key
from asdl.pipeline.corpus.corpus import Corpus
from asdl.pipeline.corpus.manifest import beside
from asdl.pipeline.corpus.noises import clip_paths, split_clips
from asdl.pipeline.execution.threads import Workers
from asdl.pipeline.extraction.mixing import AddedNoise
from asdl.pipeline.extraction.playlist import Clip, Playlist
from asdl.pipeline.extraction.survey import survey
from asdl.pipeline.io.audio import Audio, inspect_audio
from asdl.pipeline.messages import counted
from asdl.pipeline.store import nodes
from asdl.pipeline.store.noises import ClipRecord, Draw, NoiseRecord, known_clips
from asdl.pipeline.store.records import Entry, Recipe

_SHORTEST_CLIP_S = 0.05


@dataclass(frozen=True)
class NamedNoise:
    record: NoiseRecord
    folder: Path | None = None
    pools: dict[str, list[Clip]] = field(default_factory=dict)  # by split

    def draw_for(self, entry: Entry, power: float = 0.0) -> Draw:
        split = entry.split if self.pools else None
        return Draw(self.record.name, self.record.digest, split, power)

    def added_to(self, entry: Entry, recipe: Recipe) -> AddedNoise:
        key, playlist = seed_key(recipe.seed, entry.id, "noise", self.record.name), None
        if self.pools:
            rate = recipe.settings.transform.sample_rate
            playlist = Playlist.draw(self._pool(entry), entry.samples, rate, key)
        return AddedNoise(recipe.settings, entry.samples, key, self.record.field, playlist)

    def _pool(self, entry: Entry) -> list[Clip]:
        split = "train" if entry.split == "val" and "val" not in self.pools else entry.split
        if split not in self.pools:
            raise AsdlError(
                f"{self.folder} has no clips for {split} recordings, such as {entry.id!r}. Put "
                f"some in a subfolder named {split}."
            )
        return self.pools[split]


@dataclass(frozen=True)
class NoiseFiles:
    """A noise whose clips have been found, and their headers checked."""

    name: str
    field: SoundField
    folder: Path | None = None
    clips: dict[str, Audio] | None = None  # by their paths within the folder

    def surveyed(self, root: Path, workers: Workers) -> NamedNoise:
        """Reads the clips that the store does not know by their stamps."""
        if not self.folder or not self.clips:
            return NamedNoise(NoiseRecord(self.name, self.field))
        known = known_clips(root, self.name)
        found = {name: known[a.stamp] for name, a in self.clips.items() if a.stamp in known}
        unknown = {name: audio for name, audio in self.clips.items() if name not in found}
        for name, (digest, result) in survey("Checking noise", unknown, workers).items():
            power = float(result.channel_powers.mean())
            if not power:
                raise AsdlError(f"{self.folder / name} is silent. Remove it from the noise.")
            means = tuple(result.means.tolist())
            found[name] = ClipRecord(name, unknown[name].stamp, digest, means, power)
        splits = split_clips(self.folder, {name: found[name].digest for name in self.clips})
        pools: dict[str, list[Clip]] = {}
        for name in sorted(splits, key=lambda name: found[name].digest):
            clip = Clip(self.clips[name], found[name].means, found[name].power)
            pools.setdefault(splits[name], []).append(clip)
        rates = {name: self.clips[name].sample_rate for name in splits}
        content = nodes.digest(sorted((found[n].digest, rates[n], splits[n]) for n in splits))
        clips = tuple(replace(found[n], path=n, split=splits.get(n)) for n in self.clips)
        return NamedNoise(NoiseRecord(self.name, self.field, content, clips), self.folder, pools)


def find_noise(corpus: Corpus, name: str) -> NoiseFiles:
    array = corpus.settings.array
    if name in SOUND_FIELDS:
        if name == DIFFUSE:
            array.require_model("Diffuse noise")
        return NoiseFiles(name, name)
    noise = corpus.manifest.noises[name]
    field: SoundField = DIFFUSE
    if noise.azimuth_deg is not None:
        field = float(geometry.wrapped_deg(noise.azimuth_deg))
    if noise.audio is None:
        array.require_model(f"The noise {name}")
        return NoiseFiles(name, field)
    folder = beside(corpus.path, noise.audio)
    clips = {p.relative_to(folder).as_posix(): _clip(p, corpus) for p in clip_paths(folder)}
    by_channels = {audio.channels: audio.paths[0] for audio in clips.values()}
    if len(by_channels) > 1:
        raise AsdlError(
            f"{by_channels[1]} is mono, and {by_channels[array.channels]} is from the array. "
            "Give each kind a folder, and a name under `noises`."
        )
    if array.channels not in by_channels:
        array.require_model(f"The noise {name}, being mono,")
    elif field != DIFFUSE:
        raise AsdlError(
            f"{corpus.path}: the noise {name} has a channel for each microphone, and so its own "
            "directions. Remove its `from`, or give mono clips."
        )
    return NoiseFiles(name, field, folder, clips)


def _clip(path: Path, corpus: Corpus) -> Audio:
    audio, array = inspect_audio([path]), corpus.manifest.array
    if audio.channels >= max(array.picked or [array.count]):
        audio = audio.for_array(array.picked_among(path, audio.channels), corpus.settings.array)
    if audio.channels not in (1, array.count):
        raise AsdlError(
            f"{path} has {counted(audio.channels, 'channel')}. A noise's clips must be mono, or "
            f"recordings from this array of {array.count}."
        )
    if audio.seconds < _SHORTEST_CLIP_S:
        raise AsdlError(f"{path} lasts under {_SHORTEST_CLIP_S} s. Remove it from the noise.")
    return audio
