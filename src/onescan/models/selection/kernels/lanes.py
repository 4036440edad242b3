"""Several floats at once, kept in the processor's vector registers from one step to the next.

Numba vectorises single loops only, so a sum over rows would go through memory for each row.
"""

from typing import TYPE_CHECKING, Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic, models, register_model

from onescan.core.arrays import Floats, Ints

LANES = 32

if TYPE_CHECKING:

    class Lanes: ...

    def zeros() -> Lanes: ...

    def load(values: Floats, start: int) -> Lanes:
        """`LANES` values of a contiguous array, which must have room for them."""

    def store(values: Floats, start: int, lanes: Lanes) -> None: ...

    def sum_of(lanes: Lanes) -> float: ...

    def prefetch(values: Floats | Ints, at: int) -> None:
        """Start bringing this place of a contiguous array into the cache."""

    def times(first: Lanes | float, second: Lanes) -> Lanes: ...

    def plus_product(total: Lanes, first: Lanes | float, second: Lanes) -> Lanes: ...

    def minus_product(total: Lanes, first: float, second: Lanes) -> Lanes: ...

else:
    _VECTOR = ir.VectorType(ir.DoubleType(), LANES)

    class Lanes(types.Type):
        def __init__(self) -> None:
            super().__init__("Lanes")

    @register_model(Lanes)
    class _LanesModel(models.PrimitiveModel):
        def __init__(self, manager: Any, lanes: Lanes) -> None:
            super().__init__(manager, lanes, _VECTOR)

    def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        array = context.make_array(signature.args[0])(context, builder, arguments[0])
        return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())

    def _product(builder: Any, first: Any, second: Any) -> Any:
        if first.type != _VECTOR:
            one = builder.insert_element(_VECTOR(None), first, ir.IntType(32)(0))
            first = builder.shuffle_vector(one, one, ir.VectorType(ir.IntType(32), LANES)(None))
        return builder.fmul(first, second, flags=["contract"])

    @intrinsic
    def zeros(_: Any) -> Any:
        return Lanes()(), lambda *_: _VECTOR(None)

    @intrinsic
    def load(_: Any, values: Any, start: Any) -> Any:
        def generate(context: Any, builder: Any, *call: Any) -> Any:
            return builder.load(_address(context, builder, *call), align=8)

        return Lanes()(values, types.intp), generate

    @intrinsic
    def store(_: Any, values: Any, start: Any, lanes: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            builder.store(arguments[2], _address(context, builder, signature, arguments), align=8)

        return types.none(values, types.intp, lanes), generate

    @intrinsic
    def times(_: Any, first: Any, second: Any) -> Any:
        return Lanes()(first, second), lambda _, builder, __, both: _product(builder, *both)

    @intrinsic
    def prefetch(_: Any, values: Any, at: Any) -> Any:
        def generate(context: Any, builder: Any, *call: Any) -> None:
            address, flag = _address(context, builder, *call), ir.IntType(32)
            kind = ir.FunctionType(ir.VoidType(), [address.type, flag, flag, flag])
            function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
            builder.call(function, [address, flag(0), flag(2), flag(1)])  # Read, to L2, data.

        return types.none(values, types.intp), generate

    @intrinsic
    def sum_of(_: Any, lanes: Any) -> Any:
        def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
            total, count = arguments[0], LANES
            while count := count // 2:
                indices = ir.VectorType(ir.IntType(32), count)
                halves = (indices([*range(at, at + count)]) for at in (0, count))
                total = builder.fadd(*(builder.shuffle_vector(total, total, h) for h in halves))
            return builder.extract_element(total, ir.IntType(32)(0))

        return types.float64(lanes), generate

    def _accumulating(operation: str) -> Any:
        def typed(_: Any, total: Any, first: Any, second: Any) -> Any:
            def generate(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
                product = _product(builder, *arguments[1:])
                return getattr(builder, operation)(arguments[0], product, flags=["contract"])

            return Lanes()(total, first, second), generate

        return intrinsic(typed)

    plus_product, minus_product = _accumulating("fadd"), _accumulating("fsub")
