"""Sparse matrix times dense matrix, with the dense row held in vector registers.

Numba's own loops load and store the sum once per term, which is several times slower. LLVM splits
these wide vectors to suit AVX2, AVX-512 or NEON. Dense rows are a multiple of `LANES` long.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
STRIP = 48  # six AVX2 registers of sums: enough to hide the latency of adding
TILE = 8


def padded(count: int) -> int:
    return -(-count // LANES) * LANES


def _row_operation(width: int, *, gather: bool) -> Any:
    """An intrinsic over `width` columns and the entries `start` to `stop` of one sparse row.

    Gather: one[at] = sum(weight * many[index]). Scatter: many[index] += weight * one[at].
    """
    # Several vectors, because LLVM breaks one of 48 floats into scalars between the loop's turns.
    vector = ir.VectorType(ir.FloatType(), LANES)
    spread = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        one, many, indices, weights = (
            context.make_array(kind)(context, builder, value).data
            for kind, value in zip(signature.args[:4], values[:4], strict=True)
        )
        at, column, stride, start, stop = values[4:]

        def vectors_at(data: Any, offset: Any) -> list[Any]:
            first = builder.bitcast(builder.gep(data, [offset]), vector.as_pointer())
            return [builder.gep(first, [offset.type(part)]) for part in range(width // LANES)]

        zeros, own = ir.Constant(vector, None), vectors_at(one, at)
        held = [
            cgutils.alloca_once_value(builder, zeros if gather else builder.load(part, align=4))
            for part in own
        ]
        with cgutils.for_range(builder, stop, start=start) as loop:
            index = builder.zext(builder.load(builder.gep(indices, [loop.index])), stride.type)
            other = vectors_at(many, builder.add(builder.mul(index, stride), column))
            scalar = builder.load(builder.gep(weights, [loop.index]))
            weight = builder.insert_element(zeros, scalar, ir.IntType(32)(0))
            weight = builder.shuffle_vector(weight, weight, spread)
            for source, target in zip(*((other, held) if gather else (held, other)), strict=True):
                term = builder.fmul(weight, builder.load(source, align=4), flags=["contract"])
                total = builder.fadd(builder.load(target, align=4), term, flags=["contract"])
                builder.store(total, target, align=4)
        if gather:
            for total, part in zip(held, own, strict=True):
                builder.store(builder.load(total), part, align=4)

    @intrinsic
    def operation(
        typing: Any, one: Any, many: Any, indices: Any, weights: Any,
        at: Any, column: Any, stride: Any, start: Any, stop: Any,
    ) -> Any:  # fmt: skip
        return types.void(one, many, indices, weights, *[types.intp] * 5), emit

    return operation


@intrinsic
def _transpose_tile(typing: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    """out[column + j, row + i] = source[row + i, column + j], for i and j below `TILE`."""
    vector = ir.VectorType(ir.FloatType(), TILE)
    zipped = [lane for pair in enumerate(range(TILE, 2 * TILE)) for lane in pair]
    halves = [
        ir.Constant(ir.VectorType(ir.IntType(32), TILE), lanes)
        for lanes in (zipped[:TILE], zipped[TILE:])
    ]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def vectors(argument: int, first: Any, across: Any) -> Iterator[Any]:
            kind = signature.args[argument]
            array = context.make_array(kind)(context, builder, values[argument])
            for step in range(TILE):
                place = [builder.add(first, first.type(step)), across]
                pointer = cgutils.get_item_pointer(context, builder, kind, array, place)
                yield builder.bitcast(pointer, vector.as_pointer())

        rows = [builder.load(pointer, align=4) for pointer in vectors(0, *values[2:])]
        for _ in range(3):  # three perfect shuffles transpose 8 x 8
            pairs = zip(rows[: TILE // 2], rows[TILE // 2 :], strict=True)
            rows = [builder.shuffle_vector(*pair, half) for pair in pairs for half in halves]
        for lanes, pointer in zip(rows, vectors(1, values[3], values[2]), strict=True):
            builder.store(lanes, pointer, align=4)

    return types.void(source, out, types.intp, types.intp), emit


@njit(cache=True, nogil=True)
def transpose(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, source.shape[0], TILE):
        for column in range(0, source.shape[1], TILE):
            _transpose_tile(source, out, row, column)  # type: ignore[call-arg]


_gather_16, _gather_32, _gather_48 = (_row_operation(w, gather=True) for w in (16, 32, 48))
_scatter_16, _scatter_48 = (_row_operation(w, gather=False) for w in (16, 48))


@njit(cache=True, nogil=True)
def multiply(
    starts: np.ndarray, indices: np.ndarray, weights: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """out = matrix @ dense, for the compressed sparse rows that `starts` marks."""
    width = dense.shape[1]
    for row in range(len(starts) - 1):
        start, stop = starts[row], starts[row + 1]
        for column in range(0, width, STRIP):
            at = row * width + column
            if width - column >= STRIP:
                _gather_48(out, dense, indices, weights, at, column, width, start, stop)
            elif width - column == 32:
                _gather_32(out, dense, indices, weights, at, column, width, start, stop)
            else:
                _gather_16(out, dense, indices, weights, at, column, width, start, stop)


@njit(cache=True, nogil=True)
def add_transposed(
    starts: np.ndarray, indices: np.ndarray, weights: np.ndarray, dense: np.ndarray, out: np.ndarray
) -> None:
    """out += matrix.T @ dense."""
    width = dense.shape[1]
    for row in range(len(starts) - 1):
        start, stop, column = starts[row], starts[row + 1], 0
        while column < width:
            at = row * width + column
            if width - column >= 48:
                _scatter_48(dense, out, indices, weights, at, column, width, start, stop)
                column += 48
            else:
                _scatter_16(dense, out, indices, weights, at, column, width, start, stop)
                column += 16


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    return memory[skip : skip + size].reshape(shape)
