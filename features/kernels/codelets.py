"""Small DFTs, which Python unrolls into straight-line vector code while a kernel is compiled.

Each product is fused or not as is written here, and never at the compiler's choice. So an output's
bits are the same whichever of the others are used, and the compiler drops the work of the rest.
"""

import cmath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from llvmlite import ir

from asdl.features.kernels.simd import LANES, Emitter


@dataclass(frozen=True)
class Real:
    """A vector times a constant, which waits for a later sum to take it in as a multiply-add."""

    e: Emitter
    vector: Any
    factor: float = 1.0

    @property
    def value(self) -> Any:
        if self.factor == 1:
            return self.vector
        if self.factor == -1:
            return self.e.ir.fneg(self.vector)
        return self.e.ir.fmul(self.vector, self._constant(self.factor))

    def _constant(self, number: float) -> Any:
        return self.vector.type([number] * LANES)

    def scaled(self, factor: float) -> "Real":
        return Real(self.e, self.vector, self.factor * factor)

    def __neg__(self) -> "Real":
        return self.scaled(-1)

    def __add__(self, other: "Real") -> "Real":
        if not self.factor or not other.factor:
            return self if self.factor else other
        first, second = sorted((self, other), key=lambda x: (abs(x.factor), x.factor), reverse=True)
        ratio = second.factor / first.factor
        if ratio == 1:
            total = self.e.ir.fadd(first.vector, second.vector)
        elif ratio == -1:
            total = self.e.ir.fsub(first.vector, second.vector)
        else:
            total = self.e.call("fmuladd", second.vector, self._constant(ratio), first.vector)
        return Real(self.e, total, first.factor)

    def __sub__(self, other: "Real") -> "Real":
        return self + -other

    def __mul__(self, other: "Real") -> "Real":
        return Real(self.e, self.e.ir.fmul(self.value, other.value))

    def plus_product(self, first: "Real", second: "Real") -> "Real":
        return Real(self.e, self.e.call("fmuladd", first.value, second.value, self.value))


@dataclass(frozen=True)
class Complex:
    real: Real
    imag: Real

    @classmethod
    def load(cls, e: Emitter, skip: int, array: int) -> "Complex":
        return cls(Real(e, e.load(skip, array=array)), Real(e, e.load(skip + LANES, array=array)))

    def store(self, address: Any) -> None:
        e = self.real.e
        e.store_at(address, self.real.value)
        e.store_at(e.moved(address, LANES), self.imag.value)

    def conj(self) -> "Complex":
        return Complex(self.real, -self.imag)

    def turned(self, turns: float) -> "Complex":
        """Times exp(-2πi turns)."""
        w = cmath.exp(-2j * cmath.pi * turns)
        cos, sin = round(w.real, 12), round(w.imag, 12)  # so that 0 and ±1 are exact
        return Complex(
            self.real.scaled(cos) - self.imag.scaled(sin),
            self.imag.scaled(cos) + self.real.scaled(sin),
        )

    def __add__(self, other: "Complex") -> "Complex":
        return Complex(self.real + other.real, self.imag + other.imag)

    def __sub__(self, other: "Complex") -> "Complex":
        return Complex(self.real - other.real, self.imag - other.imag)

    def __mul__(self, other: "Complex") -> "Complex":
        if not self.imag.factor:
            return Complex(self.real * other.real, self.real * other.imag)
        return Complex(
            (self.real * other.real).plus_product(-self.imag, other.imag),
            (self.real * other.imag).plus_product(self.imag, other.real),
        )


Outputs = Iterator[tuple[int, Complex]]  # bins and their values


def _dft(samples: list[Complex]) -> list[Complex]:
    """Of a power of 2 of samples, by decimation in time."""
    n = len(samples)
    if n == 1:
        return samples
    even, odd = _dft(samples[::2]), [z.turned(k / n) for k, z in enumerate(_dft(samples[1::2]))]
    pairs = list(zip(even, odd, strict=True))
    return [a + b for a, b in pairs] + [a - b for a, b in pairs]


_VALUES = 32  # real vectors between the steps of each DFT here
_SPARE_REGISTERS = 20 if LANES == 16 else 4  # AVX-512 has 32, and AVX2 16


class _Shelf:
    """Memory in which values wait between steps, each of which fits in the registers.

    Left to itself, LLVM interleaves the steps, and spills twice as much.
    """

    def __init__(self, e: Emitter, vectors: int) -> None:
        self._e, self._size, self._used = e, vectors * LANES, 0
        with e.ir.goto_entry_block():
            self._memory = e.ir.alloca(ir.FloatType(), self._size)
            self._memory.align = 64

    def put(self, x: Real) -> Callable[[], Real]:
        """Returns a function that fetches it. Once the shelf is full, values stay in registers."""
        if not x.factor or self._used == self._size:
            return lambda: x
        address = self._e.moved(self._memory, self._used)
        self._used += LANES
        self._e.store_at(address, x.vector)
        return lambda: Real(self._e, self._e.load_at(address), x.factor)

    def end_step(self) -> None:
        """An empty instruction, across which no load or store may move."""
        kind = ir.FunctionType(ir.VoidType(), [self._memory.type])
        self._e.ir.asm(kind, "", "r,~{memory}", [self._memory], side_effect=True)


def dft(
    e: Emitter,
    read: Callable[[int], Complex],
    n: int,
    residues: Sequence[int] = range(4),
    between: Callable[[list[Real]], list[Real]] = list,
) -> Outputs:
    """The DFTs of every fourth sample, and then DFTs of length 4 across those.

    There are 16 complex samples, or 32 real ones. It yields the bins that are these residues modulo
    n / 4. `between` may rearrange the real parts of the four inputs of each last step, and then
    their imaginary parts.
    """
    shelf, quarters = _Shelf(e, _VALUES - _SPARE_REGISTERS), []
    for first in range(4):
        bins = _dft([read(sample) for sample in range(first, n, 4)])
        quarters.append({m: (shelf.put(bins[m].real), shelf.put(bins[m].imag)) for m in residues})
        shelf.end_step()
    for m in residues:
        parts = (between([quarter[m][part]() for quarter in quarters]) for part in (0, 1))
        inputs = [Complex(x, y) for x, y in zip(*parts, strict=True)]
        for k, z in enumerate(_dft([z.turned(m * i / n) for i, z in enumerate(inputs)])):
            yield m + k * n // 4, z
        shelf.end_step()
