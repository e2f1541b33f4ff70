"""The model music with Silero VAD's activity, so that it owes nothing to the shipped model.

ASDL_SILERO names silero_vad_16k_sequence.onnx, from the package silero-vad. Importing that package
would load torch, so install it elsewhere, with `pip install --no-deps --target`.
"""

import os
from functools import cache

import numpy as np
import onnxruntime
from scipy import signal

from asdl.features.arrays import Doubles
from asdl.models.locating.music import Music
from asdl.models.locating.sound import AudioSound

_RATE, _CHUNK, _CONTEXT = 16000, 512, 64


@cache
def _session() -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(os.environ["ASDL_SILERO"], options)


class SileroMusic(Music):
    finds_several = False

    def confidence(self, sound: AudioSound, talkers: int) -> Doubles:
        """From the first microphone."""
        audio = sound.read(0, sound.samples)[sound.setup.subset[0]]
        audio = signal.resample_poly(audio, _RATE, sound.setup.settings.transform.sample_rate)
        audio = np.pad(audio, (_CONTEXT, -len(audio) % _CHUNK))
        chunks = np.lib.stride_tricks.sliding_window_view(audio, _CONTEXT + _CHUNK)[::_CHUNK]
        state = np.zeros((1, 1, 128), np.float32)
        speech, *_ = _session().run(None, {"input": chunks.copy(), "h": state, "c": state})
        chunks_s = (np.arange(len(speech)) + 0.5) * _CHUNK / _RATE
        frames_s = (np.arange(sound.frames) + 0.5) / sound.setup.fps
        return np.interp(frames_s, chunks_s, speech)[:, None]
