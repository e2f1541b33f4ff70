"""Eight-lane real and complex vectors for Numba, lowered straight to LLVM vector instructions.

Kernels use `+ - * /` on them, mixed freely with scalars. LLVM maps the eight lanes to whatever the
processor has. Loads and stores count float32 elements from an array's first one and check no
bounds: the Python wrapper of each kernel is responsible for shapes.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from asdl.features.arrays import Floats

LANES = 8
Lanes = Any  # a real or complex vector; it exists only in compiled code

_INT = ir.IntType(32)
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(_INT, LANES)
_PAIR = ir.LiteralStructType([_VECTOR, _VECTOR])
_FUSE = ("contract",)  # allows fused multiply-add, and no other reordering


def aligned_zeros(*shape: int) -> Floats:
    """A float32 array that starts on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + 16, np.float32)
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

    def element(self, skip: int = 0) -> Any:
        """The address of element `arguments[1] + skip` of the array `arguments[0]`."""
        array = self.context.make_array(self.types[0])(self.context, self.ir, self.values[0])
        offset = self.context.cast(self.ir, self.values[1], self.types[1], types.intp)
        return self.ir.gep(array.data, [self.ir.add(offset, offset.type(skip))])

    def load(self, skip: int = 0, kind: Any = _VECTOR) -> Any:
        return self.ir.load(self.ir.bitcast(self.element(skip), kind.as_pointer()), align=1)

    def store(self, value: Any, skip: int = 0) -> None:
        self.ir.store(value, self.ir.bitcast(self.element(skip), value.type.as_pointer()), align=1)

    def call(self, name: str, value: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR])
        function = cgutils.get_or_insert_function(self.ir.module, kind, f"llvm.{name}.v{LANES}f32")
        return self.ir.call(function, [value])

    def shuffle(self, first: Any, second: Any, order: list[int]) -> Any:
        return self.ir.shuffle_vector(first, second, _INTS(order))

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
    """load_complex(array, offset): eight real parts, then eight imaginary parts."""
    return e.pair(e.load(), e.load(LANES))


@primitive(types.none)
def store(e: Emitter) -> None:
    """store(array, offset, value), real or complex."""
    real, imag = e.parts(2)
    e.store(real)
    if imag is not None:
        e.store(imag, LANES)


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


@primitive(types.UniTuple(REAL, LANES))
def transpose(e: Emitter) -> Any:
    """transpose(row0, ..., row7): the eight columns."""
    rows = list(e.values)
    steps = (
        (1, [0, 8, 1, 9, 4, 12, 5, 13], 2),
        (2, [0, 1, 8, 9, 4, 5, 12, 13], 2),
        (4, [0, 1, 2, 3, 8, 9, 10, 11], 4),
    )
    for distance, low, shift in steps:
        for i in range(LANES):
            if not i & distance:
                a, b = rows[i], rows[i + distance]
                rows[i] = e.shuffle(a, b, low)
                rows[i + distance] = e.shuffle(a, b, [lane + shift for lane in low])
    return cgutils.pack_array(e.ir, [rows[i] for i in (0, 2, 1, 3, 4, 6, 5, 7)])
