"""Sparse matrix times dense matrix, with the dense row held in vector registers.

Numba's own loops load and store the sum once per term, which is several times slower. LLVM splits
these wide vectors to suit AVX2, AVX-512 or NEON. A dense matrix is float32, and its rows are
contiguous, a multiple of `LANES` long and no longer than `WIDEST`. Nothing here checks that.
"""

from typing import Any

import numpy as np
from llvmlite import binding, ir
from numba import config, njit, types
from numba.core import cgutils
from numba.extending import intrinsic


def _compiles_for_avx512() -> bool:
    if config.CPU_FEATURES is not None:  # type: ignore[attr-defined]
        return False  # a user has chosen them, perhaps for a cache that several machines share
    try:
        return bool(binding.get_host_cpu_features().get("avx512f"))
    except RuntimeError:
        return False


LANES = 16
# Eight sums hide the latency of adding, but 96 floats fill twelve of AVX2's sixteen registers.
WIDEST = 128 if _compiles_for_avx512() else 96
LOOK_AHEAD = 32  # entries; an array of indices must be this much longer than its last row

_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_INT = ir.IntType(32)


@njit(cache=True, nogil=True)
def padded(count: int) -> int:
    return -(-count // LANES) * LANES


@njit(cache=True, nogil=True)
def even_width(count: int) -> int:
    """The width that covers `count` columns in the fewest parts, none much narrower."""
    parts = -(-count // WIDEST)
    return padded(-(-count // parts))


class _Array:
    """A Numba array, for the code that an intrinsic emits."""

    def __init__(self, context: Any, builder: Any, kind: Any, value: Any) -> None:
        self._array = context.make_array(kind)(context, builder, value)
        self._context, self._builder, self._kind = context, builder, kind
        self.shape = cgutils.unpack_tuple(builder, self._array.shape)

    def pointer(self, *place: Any) -> Any:
        facts = self._context, self._builder, self._kind, self._array
        return cgutils.get_item_pointer(*facts, place)

    def __getitem__(self, position: Any) -> Any:
        """An index as a machine word, or a weight in every lane."""
        builder = self._builder
        item = builder.load(self.pointer(position))
        if isinstance(item.type, ir.IntType):
            return builder.zext(item, position.type)
        return _shuffled(builder, [builder.insert_element(_VECTOR(None), item, _INT(0))] * 2, 0)

    def vectors(self, row: Any, count: int, column: Any = None) -> list[Any]:
        """Pointers to `count` vectors along a row."""
        first = self.pointer(row, column or row.type(0))
        first = self._builder.bitcast(first, _VECTOR.as_pointer())
        return [self._builder.gep(first, [_INT(part)]) for part in range(count)]


def _arrays(context: Any, builder: Any, signature: Any, values: Any) -> list[Any]:
    return [
        _Array(context, builder, kind, value) if isinstance(kind, types.Array) else value
        for kind, value in zip(signature.args, values, strict=True)
    ]


def _shuffled(builder: Any, pair: Any, lanes: Any) -> Any:
    mask = ir.VectorType(_INT, LANES)(np.broadcast_to(lanes, LANES).tolist())
    return builder.shuffle_vector(*pair, mask)


def _product(*, transposed: bool = False, add: bool = False, prefetch: bool = False) -> Any:
    """An intrinsic of (starts, indices, weights, many, one, order).

    The sparse matrix's row i is the entries from starts[i] to starts[i + 1], and goes with row
    order[i] of `one`, or with row i if `order` is None. Its indices are rows of `many`.
    """

    def emit_rows(builder: Any, arrays: list[Any], count: int) -> None:
        starts, indices, weights, many, one, order = arrays
        word = starts.shape[0].type
        held = [cgutils.alloca_once(builder, _VECTOR) for _ in range(count)]
        with cgutils.for_range(builder, builder.sub(starts.shape[0], word(1))) as (row, *_):
            own = one.vectors(order[row] if isinstance(order, _Array) else row, count)
            for register, part in zip(held, own, strict=True):
                builder.store(builder.load(part, align=4) if add else _VECTOR(None), register)
            start, stop = starts[row], starts[builder.add(row, word(1))]
            with cgutils.for_range(builder, stop, start=start) as (entry, *_):
                if prefetch:
                    for part in many.vectors(indices[builder.add(entry, word(LOOK_AHEAD))], count):
                        _prefetch(builder, part)
                weight, other = weights[entry], many.vectors(indices[entry], count)
                sources, targets = (held, other) if transposed else (other, held)
                for source, target in zip(sources, targets, strict=True):
                    term = builder.fmul(weight, builder.load(source, align=4), flags=["contract"])
                    total = builder.fadd(builder.load(target, align=4), term, flags=["contract"])
                    builder.store(total, target, align=4)
            if not transposed:
                for register, part in zip(held, own, strict=True):
                    builder.store(builder.load(register), part, align=4)

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        arrays = _arrays(context, builder, signature, values)
        width = arrays[3].shape[1]
        for count in range(1, WIDEST // LANES + 1):
            with builder.if_then(builder.icmp_signed("==", width, width.type(count * LANES))):
                emit_rows(builder, arrays, count)

    @intrinsic
    def product(
        typing: Any, starts: Any, indices: Any, weights: Any, many: Any, one: Any, order: Any
    ) -> Any:
        return types.void(starts, indices, weights, many, one, order), emit

    return product


def _prefetch(builder: Any, pointer: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [pointer.type, _INT, _INT, _INT])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [pointer, _INT(0), _INT(3), _INT(1)])  # to read, all caches, data


# For a `many` that is in the cache: one = matrix @ many, and one += matrix @ many.
multiply = _product()
add_product = _product(add=True)
# For a `many` as large as an image: one = matrix @ many, and many += matrix.T @ one.
gather = _product(prefetch=True)
scatter = _product(transposed=True, add=True, prefetch=True)


@intrinsic
def _transpose_tile(typing: Any, source: Any, out: Any, row: Any, column: Any) -> Any:
    """out[column + j, row + i] = source[row + i, column + j], for i and j below `LANES`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, out, row, column = _arrays(context, builder, signature, values)
        lanes = np.arange(LANES)

        def tile(array: _Array, first: Any, across: Any) -> list[Any]:
            rows = (builder.add(first, first.type(step)) for step in range(LANES))
            return [array.vectors(each, 1, across)[0] for each in rows]

        rows = [builder.load(pointer, align=4) for pointer in tile(source, row, column)]
        for size in (8, 4, 2, 1):  # swap the two off-diagonal blocks of ever smaller squares
            low = np.where(lanes & size, lanes - size + LANES, lanes)
            for upper in np.flatnonzero(lanes & size == 0):
                pair = rows[upper], rows[upper + size]
                rows[upper], rows[upper + size] = (
                    _shuffled(builder, pair, half) for half in (low, low + size)
                )
        for vector, pointer in zip(rows, tile(out, column, row), strict=True):
            builder.store(vector, pointer, align=4)

    return types.void(source, out, types.intp, types.intp), emit


@njit(cache=True, nogil=True)
def transpose(source: np.ndarray, out: np.ndarray) -> None:
    for row in range(0, source.shape[0], LANES):
        for column in range(0, source.shape[1], LANES):
            _transpose_tile(source, out, row, column)  # type: ignore[call-arg]


def aligned_zeros(*shape: int) -> np.ndarray:
    """Float32 zeros that start on a cache line, so that no vector straddles two."""
    size = int(np.prod(shape))
    memory = np.zeros(size + LANES, np.float32)
    skip = -memory.ctypes.data // memory.itemsize % LANES
    return memory[skip : skip + size].reshape(shape)
