"""Numba building blocks. Every kernel works on a *tile*: an STFT frame in each SIMD lane.

With frames in the lanes, each step of an FFT, a beam or a mel band is one vector instruction with
no shuffling, and a frame's result does not depend on its neighbours or on where a block starts.
"""
