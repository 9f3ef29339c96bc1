"""What the training kernels need of the machine, beyond `cpu.primitives`.

Tensors reach them as addresses, so that one compilation serves every layout.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tilesplat.core.training import Tensor
from tilesplat.cpu.lanes import WIDTH
from tilesplat.cpu.primitives import FLOATS, INT32


def address(tensor: Tensor) -> int:
    return 0 if tensor is None else tensor.data_ptr()


@intrinsic
def floats_at(typer: Any, address: Any) -> Any:
    """A pointer to the float32 at an address."""
    return FLOATS(types.int64), lambda context, builder, _, values: builder.inttoptr(
        values[0], context.get_value_type(FLOATS)
    )


@intrinsic
def atomic_add(typer: Any, pointer: Any, amount: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        builder.atomic_rmw("fadd", *values, "monotonic")

    return types.void(FLOATS, types.float32), emit


@intrinsic
def lane_sum(typer: Any, lanes: Any) -> Any:
    """The sum of the sixteen lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        vector, size = values[0], WIDTH
        while size := size // 2:
            orders = (list(map(INT32, range(first, first + size))) for first in (0, size))
            masks = (ir.Constant(ir.VectorType(INT32, size), order) for order in orders)
            vector = builder.fadd(*(builder.shuffle_vector(vector, vector, mask) for mask in masks))
        return builder.extract_element(vector, INT32(0))

    return types.float32(lanes), emit
