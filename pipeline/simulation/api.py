"""`simulate`: check its arguments, and hand them to the task's simulator."""

import operator
import shlex
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from asdl.features.array_model import ArrayModel
from asdl.features.errors import AsdlError, check_choice, check_range
from asdl.pipeline.corpus.labelling import Events
from asdl.pipeline.corpus.manifest import Rig
from asdl.pipeline.corpus.named_arrays import is_array_name, is_sofa
from asdl.pipeline.io.yamlfile import read_yaml, validated
from asdl.pipeline.messages import log
from asdl.pipeline.simulation import conversation
from asdl.pipeline.simulation.output import MANIFEST
from asdl.pipeline.simulation.scenario import Renderer, Scenario, write_corpus
from asdl.pipeline.simulation.sound_scenes import corpus as sound_corpus
from asdl.pipeline.simulation.sound_scenes.splits import class_names
from asdl.pipeline.simulation.studio import STUDIO
from asdl.pipeline.simulation.varied import corpus as varied_corpus
from asdl.pipeline.simulation.varied.scenario import Meeting, Noise, VariedScenario
from asdl.pipeline.tasks import CORPUS_TASKS


@dataclass(frozen=True)
class _Simulator:
    defaults: Scenario
    renderers: Callable[[Scenario], Mapping[str, Renderer]]
    folder: Path
    feature: str | None = None  # to suggest next, if not the task's usual one


_VARIED = _Simulator(
    VariedScenario(STUDIO), varied_corpus.renderers, Path("data/varied"), "magphase"
)
_SIMULATORS = {
    "speaker": _Simulator(conversation.DEFAULTS, conversation.renderers, Path("data/simulated")),
    "seld": _Simulator(sound_corpus.DEFAULTS, sound_corpus.renderers, Path("data/seld")),
}
# Each number's type and range.
_NUMBERS: dict[str, tuple[Callable[[Any], float], float, float]] = {
    "train": (operator.index, 1, 10_000),
    "val": (operator.index, 0, 10_000),
    "test": (operator.index, 0, 10_000),
    "seconds": (float, 2, 600),
    "sample_rate": (operator.index, 8000, 192_000),
    "rt60": (float, 0.01, 1),
}
_NEAREST_M, _FARTHEST_M = 0.2, 10
_LONGEST_IN_MEMORY_S = 300  # only a meeting is mixed on disk
_MOST_TALKERS, _SECONDS_A_TALKER = 8, 2
_USUAL_OVERLAP, _MOST_OVERLAP = 0.15, 0.5
_MOST_POLYPHONY = 5
_DRIEST_STUDIO_S = 0.15
_REAL_SOUNDS_DISTANCE_M = (1.0, 3.5)


def simulate(
    out: str | Path | None = None,
    *,
    task: str | None = None,
    array: str | Path | None = None,
    speech: str | Path | None = None,
    varied: bool = False,
    sounds: str | Path | None = None,
    responses: str | Path | None = None,
    talkers: int | None = None,
    overlap: float | None = None,
    polyphony: int | None = None,
    noise: str | None = None,
    train: int | None = None,
    val: int | None = None,
    test: int | None = None,
    seconds: float | None = None,
    sample_rate: int | None = None,
    rt60: float | None = None,
    distance: Sequence[float] | None = None,
    seed: int = 0,
) -> Path:
    """Make a labelled corpus in a simulated room. The same arguments give the same corpus.

    Parameters
    ----------
    out : str or pathlib.Path, optional
        A new or empty folder. By default data/simulated, or data/seld for that task.
    task : {"speaker", "seld"}, optional
        Talkers, or sounds with classes. By default that of `array`, or else "speaker".
    array : str or pathlib.Path, optional
        A manifest whose array, field of view, frame rate and views to use instead of the built-in
        ones. It needs no recordings. Or an array by name, or a SOFA file. For talkers, an array
        with a body or overhead implies `varied`.
    speech : str or pathlib.Path, optional
        Real speech to use instead of synthetic: a subfolder of sound files for each talker.
        For seld it is one more class, after those of `sounds`.
    varied : bool
        Give each recording its own room, talkers, levels and noises, instead of the quiet studio.
        The default folder is then data/varied.
    sounds : str or pathlib.Path, optional
        A folder of real sounds that are not speech, to play as noise. It implies `varied`.
        For seld, the events themselves, in a subfolder for each class.
    responses : str or pathlib.Path, optional
        A folder of measured impulse responses, with mics.csv and sources.csv, to use instead of
        simulated rooms. It implies `varied`, and gives the array. For seld, only the test
        scenes use it.
    talkers : int, optional
        Make each recording a meeting of this many seated talkers, up to 8. It implies `varied`.
    overlap : float, optional
        The share of a meeting's speech, up to 0.5, in which two talk at once. By default 0.15.
    polyphony : int, optional
        For seld, the most events at once, up to 5. By default 3, or `array`'s.
    noise : str, optional
        "quiet", or one kind with its SNR in dB, as in "fan:5", instead of a random mixture. The
        kinds are fan, diffuse, sounds, babble, hum and pink. It implies `varied`.
    train, val, test : int, optional
        The count of recordings in each split. By default 14, 2 and 4; for seld 80, 8 and 24.
    seconds : float, optional
        The length of a recording: up to 300, or 600 with `talkers`. By default 12; for seld 30.
    sample_rate : int, optional
        In Hz. By default 48000; for seld 24000.
    rt60 : float, optional
        The room's reverberation time, in seconds. By default 0.3; if varied, up to 1.05; for
        seld with `sounds`, 0.15 to 0.9.
    distance : (float, float), optional
        The least and greatest distance of a source, in metres. By default 3 and 4; if varied
        0.5 and 5; for seld 1 and 2, or 1 and 3.5 with `sounds`.
    seed : int
        Fixes every random choice.

    Returns
    -------
    pathlib.Path
        The corpus's manifest.

    Examples
    --------
    >>> manifest = simulate("room", array="data_manifest.yaml", train=1, val=0, test=0, seconds=2,
    ...                     sample_rate=8000, rt60=0.15)
    >>> manifest.as_posix()
    'room/data_manifest.yaml'
    """
    given = _checked_numbers(
        train=train, val=val, test=test, seconds=seconds, sample_rate=sample_rate, rt60=rt60
    )
    if talkers is None and given.get("seconds", 0) > _LONGEST_IN_MEMORY_S:
        raise AsdlError(
            f"seconds is {seconds:g}. Give up to {_LONGEST_IN_MEMORY_S}, or add --talkers."
        )
    if talkers is None and overlap is not None:
        raise AsdlError("--overlap is for a meeting. Add --talkers, as in --talkers 3.")
    if seed < 0:
        raise AsdlError(f"seed is {seed}. Give 0 or more.")
    given["seed"] = operator.index(seed)
    if distance is not None:
        given["distance"] = _checked_distance(distance)
    if speech is not None:
        given["speech"] = Path(speech)
    if task is not None:
        check_choice("task", task, _SIMULATORS)
    if array is not None:
        given["rig"] = rig = _rig(array)
        if task not in (None, rig.task):
            raise AsdlError(f"{array} is for the task {rig.task}. Add `task: {task}` to it.")
        task = rig.task
    simulator = _SIMULATORS[task or "speaker"]
    if polyphony is not None and task != "seld":
        raise AsdlError("--polyphony is for scenes of sound events. Add --task seld.")
    model = _model(given["rig"]) if "rig" in given else None
    varied = varied or (task != "seld" and model is not None and not _suits_studio(model))
    if task == "seld":
        if varied or talkers is not None or noise is not None:
            raise AsdlError(
                "--varied, --talkers and --noise are not for the task seld. Leave them out."
            )
        given |= _sound_scene_options(given, Path(sounds) if sounds else None, responses, polyphony)
    elif varied or sounds or responses or talkers is not None or noise is not None:
        simulator = _VARIED
        given |= _varied_options(given, sounds, responses)
        if noise is not None:
            given["noise"] = _checked_noise(noise, sounds)
        if talkers is not None:
            length_s = given.get("seconds", simulator.defaults.seconds)
            given["meeting"] = _checked_meeting(talkers, overlap, length_s)
    elif given.get("rt60", 1) < _DRIEST_STUDIO_S:
        raise AsdlError(f"rt60 is {rt60:g}. Give {_DRIEST_STUDIO_S} or more, or add --varied.")
    scenario = replace(simulator.defaults, **given)
    folder = simulator.folder if out is None else Path(out)
    write_corpus(scenario, simulator.renderers, folder)
    log.info(f"Next: {_extract_command(scenario.rig, folder / MANIFEST, simulator.feature)}")
    return folder / MANIFEST


def _rig(array: str | Path) -> Rig:
    if not is_array_name(array):
        return read_yaml(Path(array), Rig).away_from(Path(array))
    name = str(Path(array).absolute()) if is_sofa(array) else str(array)
    return varied_corpus.rig_around({"name": name})


def _suits_studio(model: ArrayModel) -> bool:
    return model.is_free_field and not model.overhead


def _model(rig: Rig) -> ArrayModel:
    return rig.array.layout(rig.speed_of_sound).model()


def _varied_options(
    given: dict[str, Any], sounds: str | Path | None, responses: str | Path | None
) -> dict[str, Any]:
    options: dict[str, Any] = {"rt60_varies": "rt60" not in given}
    if sounds:
        options["sounds"] = Path(sounds)
    if responses:
        if given.keys() & {"rig", "rt60", "distance"}:
            raise AsdlError(
                f"{responses} gives the array, the room and the distances. Leave out --array, "
                "--rt60 and --distance."
            )
        options["responses"] = Path(responses)
        options["rig"] = varied_corpus.rig_of_responses(Path(responses))
    if "distance" not in given and (rig := options.get("rig") or given.get("rig")):
        reach_m = np.abs(_model(rig).positions[:, :2]).max()
        near_m, far_m = VariedScenario.distance
        options["distance"] = max(near_m, 2 * float(reach_m)), max(far_m, 4 * float(reach_m))
    return options


def _sound_scene_options(
    given: dict[str, Any], sounds: Path | None, responses: str | Path | None, polyphony: int | None
) -> dict[str, Any]:
    classes = class_names(sounds, given.get("speech"))
    options: dict[str, Any] = {"sounds": sounds, "classes": classes}
    if sounds:
        options["rt60_varies"] = "rt60" not in given
        options["distance"] = given.get("distance", _REAL_SOUNDS_DISTANCE_M)
    rig = given.get("rig", sound_corpus.DEFAULTS.rig)
    if responses:
        if "rig" in given:
            raise AsdlError(f"{responses} gives the array. Leave out --array.")
        options["responses"] = Path(responses)
        rig = rig.model_copy(
            update={"array": varied_corpus.rig_of_responses(Path(responses)).array}
        )
    polyphony = rig.events.overlap if polyphony is None else polyphony
    check_range("polyphony", polyphony, 1, _MOST_POLYPHONY)
    events = validated({"classes": len(classes), "overlap": polyphony}, Events, str(sounds))
    return options | {"rig": rig.model_copy(update={"events": events})}


def _checked_noise(text: str, sounds: str | Path | None) -> Noise:
    noise = Noise.parse(text)
    if sounds and noise.kind != "sounds":
        raise AsdlError(f"--noise {text} plays nothing from {sounds}. Leave out --sounds.")
    return noise


def _checked_meeting(talkers: int, overlap: float | None, seconds: float) -> Meeting:
    check_range("talkers", talkers, 1, _MOST_TALKERS)
    if overlap is None:
        overlap = _USUAL_OVERLAP if talkers > 1 else 0
    check_range("overlap", overlap, 0, _MOST_OVERLAP)
    if talkers == 1 and overlap:
        raise AsdlError(f"--overlap is {overlap:g}, with one talker. Give --talkers 2 or more.")
    if seconds < _SECONDS_A_TALKER * talkers:
        raise AsdlError(
            f"{seconds:g} s is too short for {talkers} talkers to speak. Give --seconds "
            f"{_SECONDS_A_TALKER * talkers} or more."
        )
    return Meeting(operator.index(talkers), float(overlap))


def _checked_numbers(**numbers: float | None) -> dict[str, Any]:
    """Those that are given, each as one type, so that 6 and 6.0 name the same scenario."""
    checked = {}
    for name, value in numbers.items():
        if value is not None:
            convert, low, high = _NUMBERS[name]
            check_range(name, value, low, high)
            checked[name] = convert(value)
    return checked


def _checked_distance(distance: Sequence[float]) -> tuple[float, ...]:
    if np.shape(distance) != (2,):
        raise AsdlError(f"distance is {distance}. Give the least and the greatest, in metres.")
    for metres in distance:
        check_range("distance", metres, _NEAREST_M, _FARTHEST_M)
    return tuple(map(float, distance))


def _extract_command(rig: Rig, manifest: Path, feature: str | None) -> str:
    feature = feature or CORPUS_TASKS[rig.task].basic_feature(rig.array.layout(rig.speed_of_sound))
    return shlex.join(["asdl-extract", "--manifest", str(manifest), "--features", feature])
