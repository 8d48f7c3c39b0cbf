"""Lets compiled code that is written for one participant run for a batch of them at once.

`lanes(array)` views an array whose last axis is a batch of `WIDTH` participants as if it had no such axis. Each
element is then a SIMD vector. Numba's own vectorizer cannot do this: it keeps no sum in a register across a loop.

These are all the words that work on vectors. A plain number may stand for any argument but one.

    a + b, a - b, a * b, a / b, -a      also +=, -=, *= and /=
    <, <=, >, >=, ==, !=                1.0 or 0.0 in each lane, so multiply for "and". Only != holds for NaN
    where(condition, a, b)              in place of `if`, which cannot differ between lanes. Both sides are computed
    any(condition)                      whether it holds in some lane, as a plain bool for `if`
    sum(a)                              over the lanes, as a plain float
    min(a, b), max(a, b), abs(a)        min and max give b where either is NaN
    math.sqrt, math.floor               floor gives a float
    math.exp, math.log                  a call for each lane, so several times slower than the rest
    column[i], column[i] = a            i is one integer for all lanes. There are no slices, and no len
    gather(array, offset, index)        a different element of a plain array in each lane

A variable is a vector on every path or on none, so a sum starts from `0.0 * some_vector`.
"""

import math
import operator
from collections.abc import Callable
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, lower_builtin, models, register_jitable, register_model, type_callable

# With fewer and shorter registers, 32 lanes are a seventh slower than 16.
WIDTH = 32 if "+avx512f" in get_host_cpu_features() else 16
LANES = np.arange(float(WIDTH)).reshape(1, WIDTH)  # each lane's own number

# To a type checker, code over these is untyped: a Value is a float or a vector, and a Column an array of either.
Value = Any
Column = Any

_VECTOR = ir.VectorType(ir.DoubleType(), WIDTH)
_INDEXES = ir.VectorType(ir.IntType(32), WIDTH)


class _Vector(types.Type):  # type: ignore[misc]
    pass


class _Column(types.Type):  # type: ignore[misc]
    pass


_vector, _column = _Vector("vector"), _Column("column")
register_model(_Vector)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))
register_model(_Column)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR.as_pointer()))


def _spread(context: Any, builder: Any, value: Any, kind: Any) -> Any:
    """`value` as a vector: a plain number goes into every lane."""
    if kind == _vector:
        return value
    first = builder.insert_element(_VECTOR(None), context.cast(builder, value, kind, types.float64), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INDEXES(None))


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _define(function: Any, arity: int, emit: Callable[..., Any]) -> None:
    """Teach Numba `function` for any mix of numbers and at least one vector."""

    def result(*kinds: Any) -> Any:
        return _vector if _vector in kinds else None

    typers = {1: lambda a: result(a), 2: lambda a, b: result(a, b), 3: lambda a, b, c: result(a, b, c)}
    type_callable(function)(lambda context: typers[arity])

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *(_spread(context, builder, *pair) for pair in zip(values, signature.args, strict=True)))

    for first in range(arity):
        lower_builtin(function, *[types.Number] * first, _vector, *[types.Any] * (arity - first - 1))(lower)


def where(condition: Value, chosen: Value, other: Value) -> Value:
    return chosen if condition else other


# On plain numbers `where` is one instruction too. As a compiled function it took a seventh of all compiling.
type_callable(where)(lambda context: lambda c, a, b: None if _vector in (c, a, b) else context.unify_types(a, b))


def _select(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    kinds = (types.boolean, signature.return_type, signature.return_type)
    return builder.select(*map(partial(context.cast, builder), values, signature.args, kinds, strict=True))


for _kinds in product((types.Number, types.Boolean), repeat=3):
    lower_builtin(where, *_kinds)(_select)


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda builder, a, b: getattr(builder, instruction)(a, b, flags=("contract",))


def _comparison(sign: str) -> Callable[..., Any]:
    compare = "fcmp_unordered" if sign == "!=" else "fcmp_ordered"
    return lambda builder, a, b: builder.select(getattr(builder, compare)(sign, a, b), _VECTOR(1.0), _VECTOR(0.0))


def _extreme(sign: str) -> Callable[..., Any]:
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, a, b), a, b)


def _unary(name: str) -> Callable[..., Any]:
    return lambda builder, a: _call(builder, f"llvm.{name}.v{WIDTH}f64", _VECTOR, a)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), 2, _arithmetic(_instruction))
    _define(getattr(operator, "i" + _name), 2, _arithmetic(_instruction))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _define(getattr(operator, _name), 2, _comparison(_sign))
_define(min, 2, _extreme("<"))
_define(max, 2, _extreme(">"))
_define(abs, 1, _unary("fabs"))
_define(operator.neg, 1, lambda builder, a: builder.fneg(a))
for _name in ("sqrt", "floor", "exp", "log"):
    _define(getattr(math, _name), 1, _unary(_name))
_define(where, 3, lambda builder, c, a, b: builder.select(builder.fcmp_ordered("!=", c, _VECTOR(0.0)), a, b))

type_callable(any)(lambda context: lambda condition: types.boolean if condition == _vector else None)
type_callable(sum)(lambda context: lambda value: types.float64 if value == _vector else None)
type_callable(operator.getitem)(lambda context: lambda column, index: _vector if column == _column else None)
type_callable(operator.setitem)(lambda context: lambda column, index, value: types.none if column == _column else None)


@lower_builtin(any, _vector)  # type: ignore[untyped-decorator]
def _any(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered("!=", values[0], _VECTOR(0.0)), ir.IntType(WIDTH))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


@lower_builtin(sum, _vector)  # type: ignore[untyped-decorator]
def _sum(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    total = _call(builder, f"llvm.vector.reduce.fadd.v{WIDTH}f64", ir.DoubleType(), ir.DoubleType()(0.0), values[0])
    total.fastmath.add("reassoc")
    return total


@lower_builtin(operator.getitem, _column, types.Integer)  # type: ignore[untyped-decorator]
def _load(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return builder.load(builder.gep(values[0], [values[1]]), align=8)


@lower_builtin(operator.setitem, _column, types.Integer, types.Any)  # type: ignore[untyped-decorator]
def _store(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    builder.store(_spread(context, builder, values[2], signature.args[2]), builder.gep(values[0], [values[1]]), align=8)
    return context.get_dummy_value()


def _is_plain(array: Any) -> bool:
    return isinstance(array, types.Array) and array.dtype == types.float64 and array.layout == "C"


@intrinsic  # type: ignore[untyped-decorator]
def lanes(typing: Any, array: Any) -> Any:
    """View a C-ordered float64 array of shape (..., WIDTH) as a flat column of vectors.

    The view neither checks bounds nor keeps the array alive: take it only of a function's own arguments.
    """

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(context.make_array(array)(context, builder, values[0]).data, _VECTOR.as_pointer())

    return (_column(array), emit) if _is_plain(array) else None


@intrinsic  # type: ignore[untyped-decorator]
def gather(typing: Any, array: Any, offset: Any, index: Any) -> Any:
    """`array.flat[offset + index]` in each lane, where `offset` is an integer and `index` a vector below 2³¹."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        start = builder.gep(context.make_array(array)(context, builder, values[0]).data, [values[1]])
        addresses = builder.gep(start, [builder.fptosi(values[2], _INDEXES)], source_etype=ir.DoubleType())
        addresses.type = ir.VectorType(start.type, WIDTH)  # llvmlite takes the result for a single pointer
        every_lane = ir.VectorType(ir.IntType(1), WIDTH)(1)
        name = f"llvm.masked.gather.v{WIDTH}f64.v{WIDTH}p0"
        return _call(builder, name, _VECTOR, addresses, ir.IntType(32)(8), every_lane, _VECTOR(None))

    return (_vector(array, types.int64, _vector), emit) if _is_plain(array) else None


@register_jitable  # type: ignore[untyped-decorator]
def batches(count: int, rows: int) -> Any:
    """Zeros of shape (count, rows, WIDTH) that start on a cache line, where vectors load twice as fast."""
    size = count * rows * WIDTH
    room = np.zeros(size + 8)
    skip = 8 - np.int64(room.ctypes.data) % 64 // 8
    return room[skip : skip + size].reshape(count, rows, WIDTH)
