"""Real and complex vectors for Numba, lowered straight to LLVM vector instructions.

Kernels use `+ - * /` on them, mixed freely with scalars. They have 16 lanes where the processor has
AVX-512, and otherwise 8, which LLVM maps to whatever there is. No result's bits may depend on the
count. Loads and stores count float32 elements from an array's first one and check no bounds: the
Python wrapper of each kernel is responsible for shapes.
"""

import math
import operator
import os
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import config, types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from asdl.features.arrays import Floats
from asdl.features.errors import check_choice


def _lane_count() -> int:
    if chosen := os.environ.get("ASDL_LANES"):
        check_choice("ASDL_LANES", chosen, ("8", "16"))
        return int(chosen)
    features = get_host_cpu_features() if config.CPU_FEATURES is None else config.CPU_FEATURES
    return 16 if "+avx512f" in features.split(",") else 8


LANES = _lane_count()
BIN = 2 * LANES  # float32 elements in one complex vector
Lanes = Any  # a real or complex vector; it exists only in compiled code

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_QUAD = ir.VectorType(ir.FloatType(), 4)
_INTS = ir.VectorType(_INT, LANES)
_PAIR = ir.LiteralStructType([_VECTOR, _VECTOR])
_FUSE = ("contract",)  # allows fused multiply-add, and no other reordering


def aligned_zeros(*shape: int) -> Floats:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    return _aligned(np.zeros, shape)


def aligned_empty(*shape: int) -> Floats:
    return _aligned(np.empty, shape)


def _aligned(allocate: Callable[..., Floats], shape: tuple[int, ...]) -> Floats:
    size = math.prod(shape)
    memory = allocate(size + 16, np.float32)
    skip = -memory.ctypes.data % 64 // 4
    return memory[skip : skip + size].reshape(shape)


class _LanesType(types.Type):  # type: ignore[misc]
    pass


REAL, COMPLEX = _LanesType("asdl_real_lanes"), _LanesType("asdl_complex_lanes")
register_model(_LanesType)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR if kind == REAL else _PAIR)
)


class Emitter:
    """The LLVM builder at one call, with that call's arguments."""

    def __init__(self, context: Any, builder: Any, signature: Any, values: Any) -> None:
        self.context, self.ir, self.types, self.values = context, builder, signature.args, values

    def parts(self, n: int) -> tuple[Any, Any]:
        """Argument n as real and imaginary vectors; the second is None for a real argument."""
        kind, value = self.types[n], self.values[n]
        if kind == REAL:
            return value, None
        if kind == COMPLEX:
            return self.ir.extract_value(value, 0), self.ir.extract_value(value, 1)
        if isinstance(kind, types.Complex):
            value = self.context.cast(self.ir, value, kind, types.complex64)
            return tuple(self._spread(self.ir.extract_value(value, i)) for i in (0, 1))
        return self._spread(self.context.cast(self.ir, value, kind, types.float32)), None

    def real(self, n: int) -> Any:
        return self.parts(n)[0]

    def pair(self, real: Any, imag: Any) -> Any:
        return self.ir.insert_value(self.ir.insert_value(_PAIR(None), real, 0), imag, 1)

    def element(self, skip: int = 0, array: int = 0) -> Any:
        """The address of element `arguments[array + 1] + skip` of `arguments[array]`."""
        kind, offset_kind = self.types[array : array + 2]
        data = self.context.make_array(kind)(self.context, self.ir, self.values[array]).data
        offset = self.context.cast(self.ir, self.values[array + 1], offset_kind, types.intp)
        return self.moved(self.moved(data, offset), skip)

    def moved(self, address: Any, elements: Any) -> Any:
        count = _INT(elements) if isinstance(elements, int) else elements
        return self.ir.gep(address, [count])

    def load_at(self, address: Any, kind: Any = _VECTOR) -> Any:
        return self.ir.load(self.ir.bitcast(address, kind.as_pointer()), align=1)

    def store_at(self, address: Any, value: Any) -> None:
        self.ir.store(value, self.ir.bitcast(address, value.type.as_pointer()), align=1)

    def load(self, skip: int = 0, kind: Any = _VECTOR, array: int = 0) -> Any:
        return self.load_at(self.element(skip, array), kind)

    def store(self, value: Any, skip: int = 0) -> None:
        self.store_at(self.element(skip), value)

    def call(self, name: str, *values: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v{LANES}f32")
        return self.ir.call(function, values)

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.ir.shuffle_vector(first, second, ir.VectorType(_INT, len(order))(order))

    def load_quads(self, rows: list[Any]) -> list[Any]:
        """A *quad* is four lanes. Given LANES / 4 addresses, vector n has quad n of each."""
        if LANES == 8:  # AVX2 can load into half a vector, which is cheaper than a shuffle
            halves = [[self.load_at(self.moved(row, at), _QUAD) for row in rows] for at in (0, 4)]
            return [self.shuffle(low, high, list(range(LANES))) for low, high in halves]
        vectors = [self.load_at(row) for row in rows]
        even, odd = ([lane for lane in range(2 * LANES) if lane // 4 % 2 == n] for n in (0, 1))
        for _ in range(2):
            pairs = vectors[:2], vectors[2:]
            vectors = [self.shuffle(a, b, order) for order in (even, odd) for a, b in pairs]
        return vectors

    def transpose_quads(self, rows: list[Any]) -> list[Any]:
        """Transpose the first quads of four vectors, and their second quads, and so on."""

        def mixed(first: Any, second: Any, order: tuple[int, ...]) -> Any:
            return self.shuffle(first, second, [at + i for at in range(0, LANES, 4) for i in order])

        columns = []
        for i in (0, 2):
            zipped = (i, LANES + i, i + 1, LANES + i + 1)
            upper, lower = mixed(rows[0], rows[1], zipped), mixed(rows[2], rows[3], zipped)
            columns += [mixed(upper, lower, (j, j + 1, LANES + j, LANES + j + 1)) for j in (0, 2)]
        return columns

    def _spread(self, scalar: Any) -> Any:
        one = self.ir.insert_element(_VECTOR(None), scalar, _INT(0))
        return self.shuffle(one, one, [0] * LANES)


def primitive(result: Any) -> Callable[[Callable[[Emitter], Any]], Any]:
    """Make an instruction of a function that emits it. `result` is a type, or a rule for one."""

    def decorate(emit: Callable[[Emitter], Any]) -> Any:
        def typed(_: Any, *arguments: Any) -> Any:
            def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
                unpacked = cgutils.unpack_tuple(builder, values[0])
                value = emit(Emitter(context, builder, kind(*arguments), unpacked))
                return context.get_dummy_value() if value is None else value

            kind = result if isinstance(result, types.Type) else result(*arguments)
            return kind(types.StarArgTuple.from_types(arguments)), generate

        typed.__name__, typed.__doc__ = emit.__name__, emit.__doc__
        return intrinsic(typed)

    return decorate


def _arithmetic(symbols: tuple[Any, ...], instruction: str) -> None:
    def result(left: Any, right: Any) -> Any:
        if not any(isinstance(kind, _LanesType) for kind in (left, right)):
            return None
        is_complex = any(k == COMPLEX or isinstance(k, types.Complex) for k in (left, right))
        return COMPLEX if is_complex else REAL

    def lower(*call: Any) -> Any:
        e = Emitter(*call)
        (a, b), (c, d) = e.parts(0), e.parts(1)

        def apply(x: Any, y: Any, name: str = instruction) -> Any:
            return getattr(e.ir, name)(x, y, flags=_FUSE)

        if b is None and d is None:
            return apply(a, c)
        if instruction in ("fadd", "fsub"):
            return e.pair(apply(a, c), apply(b or _VECTOR(None), d or _VECTOR(None)))
        if d is None:
            return e.pair(apply(a, c), apply(b, c))
        if b is None or instruction == "fdiv":
            raise TypeError("only complex * complex, complex * real and complex / real exist")
        real = apply(apply(a, c), apply(b, d), "fsub")
        return e.pair(real, apply(apply(a, d), apply(b, c), "fadd"))

    for symbol in symbols:
        type_callable(symbol)(lambda _: result)
        lower_builtin(symbol, _LanesType, _LanesType)(lower)
        lower_builtin(symbol, _LanesType, types.Number)(lower)
        lower_builtin(symbol, types.Number, _LanesType)(lower)


_arithmetic((operator.add, operator.iadd), "fadd")
_arithmetic((operator.sub,), "fsub")
_arithmetic((operator.mul,), "fmul")
_arithmetic((operator.truediv,), "fdiv")


@primitive(lambda array, _: array.dtype)
def item(e: Emitter) -> Any:
    """item(array, offset): one scalar, without the test for a negative index."""
    return e.ir.load(e.element())


@primitive(REAL)
def load(e: Emitter) -> Any:
    """load(array, offset)"""
    return e.load()


@primitive(COMPLEX)
def load_complex(e: Emitter) -> Any:
    """load_complex(array, offset): the real parts, then the imaginary parts."""
    return e.pair(e.load(), e.load(LANES))


@primitive(types.none)
def store(e: Emitter) -> None:
    """store(array, offset, value), real or complex."""
    real, imag = e.parts(2)
    e.store(real)
    if imag is not None:
        e.store(imag, LANES)


@primitive(types.none)
def prefetch(e: Emitter) -> None:
    """prefetch(array, offset): start to bring that element's cache line in, to be written."""
    address = e.element()
    kind = ir.FunctionType(ir.VoidType(), [address.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(e.ir.module, kind, "llvm.prefetch.p0")
    e.ir.call(function, [address, _INT(1), _INT(3), _INT(1)])  # to write; keep it near; data


@primitive(REAL)
def spread(e: Emitter) -> Any:
    """spread(scalar): the same value in every lane."""
    return e.real(0)


@primitive(COMPLEX)
def join(e: Emitter) -> Any:
    """join(real, imag)"""
    return e.pair(e.real(0), e.real(1))


@primitive(REAL)
def real(e: Emitter) -> Any:
    """real(z)"""
    return e.parts(0)[0]


@primitive(REAL)
def imag(e: Emitter) -> Any:
    """imag(z)"""
    return e.parts(0)[1]


@primitive(COMPLEX)
def conj(e: Emitter) -> Any:
    """conj(z)"""
    a, b = e.parts(0)
    return e.pair(a, e.ir.fneg(b))


@primitive(COMPLEX)
def times_i(e: Emitter) -> Any:
    """times_i(z)"""
    a, b = e.parts(0)
    return e.pair(e.ir.fneg(b), a)


@primitive(REAL)
def sqrt(e: Emitter) -> Any:
    """sqrt(x)"""
    return e.call("sqrt", e.real(0))


@primitive(REAL)
def absolute(e: Emitter) -> Any:
    """absolute(x)"""
    return e.call("fabs", e.real(0))


@primitive(REAL)
def if_less(e: Emitter) -> Any:
    """if_less(a, b, x, y): x in the lanes where a < b, otherwise y."""
    return e.ir.select(e.ir.fcmp_ordered("<", e.real(0), e.real(1)), e.real(2), e.real(3))


@primitive(types.boolean)
def any_less(e: Emitter) -> Any:
    """any_less(a, b): whether a < b in any lane."""
    lanes = e.ir.bitcast(e.ir.fcmp_ordered("<", e.real(0), e.real(1)), ir.IntType(LANES))
    return e.ir.icmp_unsigned("!=", lanes, lanes.type(0))


@primitive(types.UniTuple(REAL, 2))
def split_exponent(e: Emitter) -> Any:
    """split_exponent(x): m and n such that x = m * 2**n and √½ <= m < √2, for normal x > 0."""
    bits = e.ir.bitcast(e.real(0), _INTS)
    root_half = int(np.sqrt(np.float32(0.5)).view(np.int32))
    exponent = e.ir.ashr(e.ir.sub(bits, _INTS([root_half] * LANES)), _INTS([23] * LANES))
    mantissa = e.ir.sub(bits, e.ir.shl(exponent, _INTS([23] * LANES)))
    return cgutils.pack_array(
        e.ir, [e.ir.bitcast(mantissa, _VECTOR), e.ir.sitofp(exponent, _VECTOR)]
    )


@primitive(types.none)
def store_transposed(e: Emitter) -> None:
    """store_transposed(array, offset, source, offset, stride): `LANES` vectors, as their lanes."""
    vectors = [e.element(n * LANES, array=2) for n in range(LANES)]
    address = e.element()
    for quads in zip(*(e.load_quads(vectors[first::4]) for first in range(4)), strict=True):
        for lane in e.transpose_quads(list(quads)):
            e.store_at(address, lane)
            address = e.moved(address, e.values[4])


@primitive(types.none)
def store_interleaved(e: Emitter) -> None:
    """store_interleaved(array, offset, *values): lane 0 of each, then lane 1 of each, and so on.

    The count of values is a power of 2.
    """
    vectors = list(e.values[2:])
    half, order = len(vectors) // 2, [lane + part for lane in range(LANES) for part in (0, LANES)]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [
            e.shuffle(*two, some) for two in pairs for some in (order[:LANES], order[LANES:])
        ]
    for n, vector in enumerate(vectors):
        e.store(vector, n * LANES)
