"""SIMD vectors for Numba: a few numbers, the lanes, that stay in registers. With them a loop is vectorised by hand.

A vector has +, -, *, /, <, <= and abs(). LLVM splits one that is wider than a register. Indexes are tuples,
and are checked only under NUMBA_BOUNDSCHECK=1.

An `@intrinsic` runs at compile time, on the types of its arguments. It returns its signature and a function that emits
LLVM code. Callers leave out its first argument, `typing`.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from ptpattern.kernels.compiled.jit import inlined
from ptpattern.kernels.compiled.processor import PAIR_PRODUCTS, PAIR_SUMS, REGISTER_BYTES

_INT16 = ir.IntType(16)
_INT32 = ir.IntType(32)
_INT64 = ir.IntType(64)
_LOG_TWO = 355 / 512, -2.1219444005469058277e-4  # in two parts, of which the first multiplies exactly
_NEGLIGIBLE = -46.0  # `exponential` gives 0 below this


class Vector(types.Type):
    """The Numba type of `count` numbers of one dtype."""

    def __init__(self, dtype: Any, count: int) -> None:
        self.dtype = dtype
        self.count = count
        super().__init__(f"Vector({dtype}, {count})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(manager.lookup(vector.dtype).get_value_type(), vector.count))


def lane_count(itemsize: int) -> int:
    """Return how many numbers fill two registers, which is the width that most loops work at."""
    return 2 * REGISTER_BYTES // itemsize


@intrinsic
def lanes(typing: Any, array: Any) -> Any:
    """`lane_count` of an array's numbers, as the constant that `load` and `splat` need."""
    count = lane_count(array.dtype.bitwidth // 8)
    return types.literal(count)(array), lambda context, builder, signature, values: _INT64(count)


def _address(context: Any, builder: Any, signature: Any, values: Any, count: int) -> Any:
    """Return a pointer to `count` numbers from array[index] on, where those are the first two arguments."""
    array_type, index_type = signature.args[:2]
    array, index = values[:2]
    parts = zip(cgutils.unpack_tuple(builder, index), index_type, strict=True)
    index = [context.cast(builder, part, kind, types.intp) for part, kind in parts]
    array = context.make_array(array_type)(context, builder, array)
    if context.enable_boundscheck:
        for ends in index, [*index[:-1], builder.add(index[-1], index[-1].type(count - 1))]:
            cgutils.get_item_pointer(context, builder, array_type, array, ends, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, array_type, array, index)


def _shuffled(builder: Any, vector: Any, order: Any) -> Any:
    order = list(order)
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INT32, len(order))(order))


def _repeated(builder: Any, value: Any, count: int) -> Any:
    single = builder.insert_element(ir.VectorType(value.type, 1)(ir.Undefined), value, _INT32(0))
    return _shuffled(builder, single, [0] * count)


def _call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _float_call(builder: Any, name: str, *values: Any) -> Any:
    vector = values[0].type
    return _call(builder, f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}", vector, *values)


@intrinsic(prefer_literal=True)
def load(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """The `count` numbers of a row from array[index] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector = context.get_value_type(signature.return_type)
        address = builder.bitcast(_address(context, builder, signature, values, vector.count), vector.as_pointer())
        return builder.load(address, align=1, typ=vector)

    return Vector(array.dtype, count.literal_value)(array, index, count), emit


@intrinsic
def store(typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Write a vector into a row, from array[index] on."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature, values, vector.count)
        builder.store(values[2], builder.bitcast(address, values[2].type.as_pointer()), align=1)

    return (types.void(array, index, vector), emit) if array.dtype == vector.dtype else None


@intrinsic(prefer_literal=True)
def splat(typing: Any, value: Any, count: Any) -> Any:
    """`count` copies of a number."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, values[0], count.literal_value)

    return Vector(value, count.literal_value)(value, count), emit


@intrinsic(prefer_literal=True)
def broadcast(typing: Any, array: Any, index: Any, count: Any) -> Any:
    """`splat(array[index], count)`, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _repeated(builder, builder.load(_address(context, builder, signature, values, 1)), count.literal_value)

    return Vector(array.dtype, count.literal_value)(array, index, count), emit


@intrinsic
def as_float64(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wide = context.get_value_type(signature.return_type)
        widen = builder.fpext if isinstance(vector.dtype, types.Float) else builder.sitofp
        return values[0] if vector.dtype == types.float64 else widen(values[0], wide)

    return Vector(types.float64, vector.count)(vector), emit


@intrinsic
def as_int32(typing: Any, vector: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.fptosi(values[0], ir.VectorType(_INT32, vector.count))

    return Vector(types.int32, vector.count)(vector), emit


@intrinsic
def where(typing: Any, mask: Any, yes: Any, no: Any) -> Any:
    return yes(mask, yes, no), lambda context, builder, signature, values: builder.select(*values)


@intrinsic
def bits(typing: Any, mask: Any) -> Any:
    """A comparison's lanes as the bits of an integer, which is 0 if it holds in none."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.zext(builder.bitcast(values[0], ir.IntType(mask.count)), _INT64)

    return types.int64(mask), emit


@intrinsic
def lowest_bit(typing: Any, number: Any) -> Any:
    return types.int64(number), lambda context, builder, signature, values: builder.cttz(values[0], cgutils.true_bit)


@intrinsic
def multiply_add(typing: Any, a: Any, b: Any, total: Any) -> Any:
    """total + a * b, with one rounding where the processor can."""
    return total(a, b, total), lambda context, builder, signature, values: _float_call(builder, "fmuladd", *values)


@intrinsic
def square_root(typing: Any, vector: Any) -> Any:
    return vector(vector), lambda context, builder, signature, values: _float_call(builder, "sqrt", *values)


@intrinsic
def exponential(typing: Any, vector: Any) -> Any:
    """exp(x) for x up to 0, to within two roundings. Below `_NEGLIGIBLE` it is 0: denormals would slow what follows."""
    mantissa, bias, degree = (23, 127, 7) if vector.dtype == types.float32 else (52, 1023, 13)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x = values[0]
        integers = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.count)

        def constant(value: float, kind: Any = x.type) -> Any:
            return kind([value] * vector.count)

        # x = n log 2 + rest. Adding the shifter rounds n, and leaves it in the lowest bits.
        shifter = constant(1.5 * 2**mantissa)
        shifted = _float_call(builder, "fmuladd", x, constant(1 / math.log(2)), shifter)
        n = builder.fsub(shifted, shifter)
        rest = x
        series = constant(1 / math.factorial(degree))
        for part in _LOG_TWO:
            rest = _float_call(builder, "fmuladd", n, constant(-part), rest)
        for power in reversed(range(degree)):
            series = _float_call(builder, "fmuladd", series, rest, constant(1 / math.factorial(power)))
        exponent = builder.add(builder.bitcast(shifted, integers), constant(bias, integers))
        two_to_n = builder.bitcast(builder.shl(exponent, constant(mantissa, integers)), x.type)
        negligible = builder.fcmp_ordered("<", x, constant(_NEGLIGIBLE))
        return builder.select(negligible, constant(0), builder.fmul(series, two_to_n))

    return vector(vector), emit


@intrinsic
def add_pair_products(typing: Any, sums: Any, a: Any, b: Any) -> Any:
    """Add a * b to `sums`, where each lane of a and b holds two 16-bit integers. `pair_sums` finishes the sum."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        def shorts(vector: Any) -> Any:
            return builder.bitcast(vector, ir.VectorType(_INT16, 2 * vector.type.count))

        def in_register(span: range) -> Any:
            total, x, y = (_shuffled(builder, value, span) for value in values)
            if PAIR_SUMS:
                return _call(builder, PAIR_SUMS, total.type, total, x, y)
            return builder.add(total, _call(builder, str(PAIR_PRODUCTS), total.type, shorts(x), shorts(y)))

        if not PAIR_PRODUCTS:  # with the adding left to the end, this is one widening multiply-add on NEON
            return builder.add(values[0], builder.mul(*(builder.sext(shorts(x), values[0].type) for x in values[1:])))
        low = in_register(range(a.count // 2))
        high = in_register(range(a.count // 2, a.count))
        return builder.shuffle_vector(low, high, ir.VectorType(_INT32, a.count)(list(range(a.count))))

    return sums(sums, a, b), emit


@intrinsic
def start_pair_sums(typing: Any, vector: Any) -> Any:
    """Convert an int32 vector to the form of running sums that `add_pair_products` takes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if PAIR_PRODUCTS:
            return values[0]
        order = [position for own in range(vector.count) for position in (own, vector.count)]
        return builder.shuffle_vector(values[0], values[0].type(None), ir.VectorType(_INT32, len(order))(order))

    return Vector(types.int32, vector.count if PAIR_PRODUCTS else 2 * vector.count)(vector), emit


@intrinsic
def pair_sums(typing: Any, products: Any) -> Any:
    """Convert the running sums of `add_pair_products` back to an int32 vector."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        if PAIR_PRODUCTS:
            return values[0]
        return builder.add(*(_shuffled(builder, values[0], range(first, products.count, 2)) for first in (0, 1)))

    return Vector(types.int32, lane_count(itemsize=4))(products), emit


def _define(operation: Any, on_floats: Callable[..., Any], on_integers: Callable[..., Any], dtype: Any = None) -> None:
    """Define a binary operator on vectors of one type. Its result has `dtype`, or by default that of the operands."""

    @type_callable(operation)
    def result(context: Any) -> Any:
        return lambda a, b: Vector(dtype or a.dtype, a.count) if isinstance(a, Vector) and a == b else None

    @lower_builtin(operation, Vector, Vector)
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return (on_floats if isinstance(signature.args[0].dtype, types.Float) else on_integers)(builder, *values)


def _define_comparison(operation: Any, sign: str) -> None:
    _define(
        operation,
        lambda builder, a, b: builder.fcmp_ordered(sign, a, b),
        lambda builder, a, b: builder.icmp_signed(sign, a, b),
        types.boolean,
    )


for _operation in operator.add, operator.iadd:
    _define(_operation, ir.IRBuilder.fadd, ir.IRBuilder.add)
_define(operator.sub, ir.IRBuilder.fsub, ir.IRBuilder.sub)
_define(operator.mul, ir.IRBuilder.fmul, ir.IRBuilder.mul)
_define(operator.truediv, ir.IRBuilder.fdiv, ir.IRBuilder.sdiv)
_define_comparison(operator.lt, "<")
_define_comparison(operator.le, "<=")


@type_callable(abs)
def _type_abs(context: Any) -> Any:
    return lambda vector: vector if isinstance(vector, Vector) else None


@lower_builtin(abs, Vector)
def _emit_abs(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _float_call(builder, "fabs", *values)


@intrinsic
def lane(typing: Any, vector: Any, position: Any) -> Any:
    """The number at one position of a vector."""
    return vector.dtype(vector, position), lambda context, builder, signature, values: builder.extract_element(*values)


@inlined
def minimum(a: Any, b: Any) -> Any:
    return where(a < b, a, b)


@inlined
def maximum(a: Any, b: Any) -> Any:
    return where(b < a, a, b)


@intrinsic
def total(typing: Any, vector: Any) -> Any:
    """The sum of a float vector's lanes, added pairwise."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        sums = values[0]
        while sums.type.count > 1:
            half = sums.type.count // 2
            sums = builder.fadd(_shuffled(builder, sums, range(half)), _shuffled(builder, sums, range(half, 2 * half)))
        return builder.extract_element(sums, _INT32(0))

    return vector.dtype(vector), emit
