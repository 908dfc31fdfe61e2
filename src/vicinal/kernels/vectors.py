"""Byte-vector operations written in LLVM's portable vector types.

The auto-vectorizer can't keep a tree's state in registers from one split to the next, nor copy
short rows without a scalar tail. LLVM lowers these to AVX2, SSE or NEON as the machine allows.
"""

from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic  # Numba's annotation takes the typing context for an argument

LANES = 128  # samples routed through a tree at once
CHUNK = 32  # bytes that a copy or fill moves; buffers need this much slack at their end

_BYTE = ir.IntType(8)


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, args[position]).data


def _vector_at(builder: Any, data: Any, index: Any, width: int) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(_BYTE, width).as_pointer())


def _splat(builder: Any, byte: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(_BYTE, width), ir.Undefined)
    first = builder.insert_element(empty, byte, ir.IntType(32)(0))
    return builder.shuffle_vector(
        first, empty, ir.Constant(ir.VectorType(ir.IntType(32), width), None)
    )


@intrinsic
def copy_chunk(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """``target[to:to + CHUNK] = source[start:start + CHUNK]``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of = (_data(context, builder, signature, args, i) for i in (0, 2))
        chunk = builder.load(_vector_at(builder, out_of, args[3], CHUNK), align=1)
        builder.store(chunk, _vector_at(builder, into, args[1], CHUNK), align=1)

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic
def fill_chunk(typing: Any, target: Any, to: Any, byte: Any) -> Any:
    """``target[to:to + CHUNK] = byte``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = _vector_at(builder, _data(context, builder, signature, args, 0), args[1], CHUNK)
        builder.store(_splat(builder, args[2], CHUNK), into, align=1)

    return types.void(target, types.intp, types.uint8), generate


@intrinsic
def route(
    typing: Any, leaves: Any, to: Any, block: Any, lane: Any, splits: Any, start: Any, stop: Any
) -> Any:
    """Send ``LANES`` samples through the splits ``start:stop`` of one tree, in pre-order.

    Each sample holds the first leaf that it can still reach. At a split, those that hold the
    split's first leaf and exceed its threshold move on to the right child's first leaf.
    A row of ``splits`` is (position in ``block``, threshold, first leaf, right child's first leaf);
    the last three have their byte repeated four times, so that a load can broadcast them.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, values, table = (_data(context, builder, signature, args, i) for i in (0, 2, 4))
        index, word = args[5].type, ir.IntType(32)
        vector, words = ir.VectorType(_BYTE, LANES), ir.VectorType(word, LANES // 4)
        state = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        values = builder.gep(values, [args[3]])
        with cgutils.for_range_slice(builder, args[5], args[6], index(1)) as (split, _):
            row = builder.gep(table, [builder.mul(split, index(4))])
            position, *repeated = (builder.load(builder.gep(row, [index(i)])) for i in range(4))
            empty = ir.Constant(words, ir.Undefined)
            threshold, first, right = (
                builder.bitcast(
                    builder.shuffle_vector(
                        builder.insert_element(empty, each, word(0)),
                        empty,
                        ir.Constant(words, None),
                    ),
                    vector,
                )
                for each in repeated
            )
            taps = _vector_at(builder, values, builder.zext(position, index), LANES)
            held = builder.load(state)
            moves = builder.and_(
                builder.icmp_unsigned(">", builder.load(taps, align=1), threshold),
                builder.icmp_unsigned("==", held, first),
            )
            builder.store(builder.select(moves, right, held), state)
        builder.store(builder.load(state), _vector_at(builder, into, args[1], LANES), align=1)

    intp = types.intp
    return types.void(leaves, intp, block, intp, splits, intp, intp), generate
