"""`Lanes`, a Numba value that holds `WIDTH` float32 numbers in four SIMD registers.

Numba vectorises simple loops, but cannot keep running sums in registers across one, which is what
a matrix product needs. Lanes take `+ - * /` and `max`, with each other and with scalars.
Numba's cache does not watch this file: delete `__pycache__` after changing it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_jitable, register_model

_CPU = binding.get_host_cpu_features()
WIDTH = 64 if _CPU.get("avx512f") else 32 if _CPU.get("avx") else 16

BLOCK = 8  # rows and columns that `transpose` takes

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_FUSE = ("contract",)  # a product and a sum may become one instruction


class _LanesType(types.Type):
    pass


Lanes = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """Lanes as they are, or a scalar copied to every lane."""
    if kind == Lanes:
        return value
    scalar = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS([0] * WIDTH))


def _lanewise(emit: Callable[..., Any], result: Any = Lanes) -> Any:
    """A Numba function of one or two operands, from the LLVM code that `emit` writes."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        operands = zip(values, signature.args, strict=True)
        return emit(builder, *(_spread(context, builder, *operand) for operand in operands))

    if emit.__code__.co_argcount == 2:
        return intrinsic(lambda _, a: (result(a), generate))
    return intrinsic(lambda _, a, b: (result(a, b), generate))


def _define(function: Any, emit: Callable[..., Any]) -> None:
    """Make a Python operator or built-in work on lanes."""
    operation = _lanewise(emit)
    overload(function)(lambda a, b: (lambda a, b: operation(a, b)) if Lanes in (a, b) else None)


_define(operator.add, lambda code, a, b: code.fadd(a, b, flags=_FUSE))
_define(operator.sub, lambda code, a, b: code.fsub(a, b, flags=_FUSE))
_define(operator.mul, lambda code, a, b: code.fmul(a, b, flags=_FUSE))
_define(operator.truediv, lambda code, a, b: code.fdiv(a, b))
_define(max, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))

spread = _lanewise(lambda code, a: a)
"""A scalar in every lane."""

above = _lanewise(
    lambda code, a, b: code.zext(
        code.bitcast(code.fcmp_ordered(">", a, b), ir.IntType(WIDTH)), ir.IntType(64)
    ),
    types.uint64,
)
"""One bit for each lane in which `a > b`."""

_shifted_to_exponent = _lanewise(
    lambda code, a: code.bitcast(
        code.shl(code.bitcast(a, _INTEGERS), _INTEGERS([23] * WIDTH)), _FLOATS
    )
)
_biased_exponent = _lanewise(
    lambda code, a: code.sitofp(
        code.lshr(code.bitcast(a, _INTEGERS), _INTEGERS([23] * WIDTH)), _FLOATS
    )
)


def _address(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, values[0])
    row, column = (
        context.cast(builder, values[axis], signature.args[axis], types.intp) for axis in (1, 2)
    )
    pointer = cgutils.get_item_pointer(context, builder, kind, array, [row, column])
    return builder.bitcast(pointer, _FLOATS.as_pointer())


@intrinsic
def load(_: Any, matrix: Any, row: Any, column: Any) -> Any:
    """`matrix[row, column : column + WIDTH]`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.load(_address(context, builder, signature, values), align=4, typ=_FLOATS)

    return Lanes(matrix, row, column), generate


@intrinsic
def store(_: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """`matrix[row, column : column + WIDTH] = lanes`, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.store(values[3], _address(context, builder, signature, values), align=4)

    return types.void(matrix, row, column, lanes), generate


@intrinsic
def transpose(_: Any, source: Any, rows: Any, target: Any, place: Any, column: Any) -> Any:
    """`target[column + j, place + i] = source[rows[place + i], column + j]` for a block."""
    vector = ir.VectorType(ir.FloatType(), BLOCK)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def pointer(operand: int, *indices: Any) -> Any:
            kind = signature.args[operand]
            array = context.make_array(kind)(context, builder, values[operand])
            return cgutils.get_item_pointer(context, builder, kind, array, indices)

        def row_at(operand: int, *indices: Any) -> Any:
            return builder.bitcast(pointer(operand, *indices), vector.as_pointer())

        def shuffled(a: Any, b: Any, order: str) -> Any:
            mask = ir.VectorType(ir.IntType(32), BLOCK)([int(digit, 16) for digit in order])
            return builder.shuffle_vector(a, b, mask)

        places, columns = ([builder.add(v, v.type(i)) for i in range(BLOCK)] for v in values[3:])
        sources = (row_at(0, builder.load(pointer(1, i)), columns[0]) for i in places)
        block = [builder.load(row, align=4, typ=vector) for row in sources]
        for gap, low, high in _SWAPS:
            for i in (i for i in range(BLOCK) if not i & gap):
                pair = block[i], block[i + gap]
                block[i], block[i + gap] = shuffled(*pair, low), shuffled(*pair, high)
        for row, i in zip(block, (0, 2, 1, 3, 4, 6, 5, 7), strict=True):
            builder.store(row, row_at(2, columns[i], places[0]), align=4)

    return types.void(source, rows, target, types.intp, types.intp), generate


_SWAPS = ((1, "08194c5d", "2a3b6e7f"), (2, "018945cd", "23ab67ef"), (4, "012389ab", "4567cdef"))
"""Rows so far apart exchange numbers, pairs and halves, each by one instruction."""

# Adding this to a small number rounds it, and leaves it as a biased exponent in the low bits.
_ROUNDER = 1.5 * 2**23 + 127
_LN2 = 0.6931471805599453


@register_jitable(forceinline=True)
def exp(x: Any) -> Any:
    """To a few units in the last place, for x <= 0; never below 1e-37."""
    x = max(x, -85.0)
    rounded = x * (1 / _LN2) + _ROUNDER
    r = x - (rounded - _ROUNDER) * _LN2
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _shifted_to_exponent(rounded)


@register_jitable(forceinline=True)
def log(x: Any) -> Any:
    """To a few units in the last place, for x >= 1."""
    exponent = _biased_exponent(x * 2**0.5) - 127
    mantissa = x * _shifted_to_exponent(_ROUNDER - exponent)
    z = (mantissa - 1) / (mantissa + 1)
    square = z * z
    return exponent * _LN2 + z * (2 + square * (2 / 3 + square * (2 / 5 + square * (2 / 7))))
