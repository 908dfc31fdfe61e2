"""Vector operations written in LLVM's portable vector types.

The auto-vectorizer can't keep a tree's state in registers from one split to the next, nor copy
short rows without a scalar tail. LLVM lowers these to AVX2, SSE or NEON as the machine allows.
"""

import platform
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.extending import intrinsic as _intrinsic

intrinsic: Any = _intrinsic  # Numba's annotation takes the typing context for an argument

LANES = 128  # samples routed through a tree at once
TABLE = 32  # entries of a table that is looked up within registers
FLIP = 128  # added to taps and thresholds, because processors compare bytes as signed
CHUNK = 32  # bytes that a copy or fill moves; buffers need this much slack at their end
PICKED = 16  # bytes that are reordered at once
FLOATS = 8  # that are interpolated at once
GROUP = 16  # columns whose gradients are summed at once
LEVELS = 5  # of a tree that is routed level by level
SHARED = 2  # columns among which the nodes of each level of such a tree choose

# For NEON, LLVM makes a shuffle only of a look-up of 16 bytes among 16 bytes.
_IS_ARM = platform.machine().lower() in ("arm64", "aarch64")

_BYTE, _PAIR, _WORD = ir.IntType(8), ir.IntType(16), ir.IntType(32)


def _data(context: Any, builder: Any, signature: Any, args: Any, position: int) -> Any:
    return context.make_array(signature.args[position])(context, builder, args[position]).data


def _vector_at(builder: Any, data: Any, index: Any, width: int, kind: Any = _BYTE) -> Any:
    return builder.bitcast(builder.gep(data, [index]), ir.VectorType(kind, width).as_pointer())


def _splat(builder: Any, value: Any, width: int) -> Any:
    empty = ir.Constant(ir.VectorType(value.type, width), ir.Undefined)
    first = builder.insert_element(empty, value, _WORD(0))
    return builder.shuffle_vector(first, empty, ir.Constant(ir.VectorType(_WORD, width), None))


def _looked_up(builder: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices]`` for vectors of 16 or 32 bytes, in a way that becomes shuffles."""
    if not _IS_ARM or table.type == ir.VectorType(_BYTE, 16):
        return _shuffled(builder, table, indices)
    as_bytes = ir.VectorType(_BYTE, 32)
    if table.type != as_bytes:  # A float is the four bytes from four times its index.
        first = builder.mul(indices, ir.Constant(indices.type, 0x04040404))
        indices = builder.add(first, ir.Constant(indices.type, 0x03020100))
    low, high = _halves(builder, builder.bitcast(table, as_bytes))
    found = []
    for half in _halves(builder, builder.bitcast(indices, as_bytes)):
        last = ir.Constant(half.type, 15)
        within, is_high = builder.and_(half, last), builder.icmp_unsigned(">", half, last)
        options = _shuffled(builder, high, within), _shuffled(builder, low, within)
        found.append(builder.select(is_high, *options))
    return builder.bitcast(builder.shuffle_vector(*found, _lanes(range(32))), table.type)


def _looked_up_among_16(context: Any, builder: Any, table: Any, indices: Any) -> Any:
    """Return ``table[indices]`` for 16 entries and 32 indices."""
    if not _IS_ARM and "+avx2" in context.codegen().magic_tuple()[2]:
        # From the portable form, LLVM would make two shuffles and a blend.
        kind = ir.FunctionType(indices.type, [indices.type] * 2)
        shuffle = cgutils.get_or_insert_function(builder.module, kind, "llvm.x86.avx2.pshuf.b")
        twice = builder.shuffle_vector(table, table, _lanes([*range(16)] * 2))
        return builder.call(shuffle, [twice, indices])
    found = [_shuffled(builder, table, half) for half in _halves(builder, indices)]
    return builder.shuffle_vector(*found, _lanes(range(32)))


def _shuffled(builder: Any, table: Any, indices: Any) -> Any:
    found = ir.Constant(ir.VectorType(table.type.element, indices.type.count), ir.Undefined)
    for i in map(_WORD, range(indices.type.count)):
        entry = builder.extract_element(table, builder.extract_element(indices, i))
        found = builder.insert_element(found, entry, i)
    return found


def _halves(builder: Any, vector: Any) -> list[Any]:
    return [builder.shuffle_vector(vector, vector, _lanes(range(i, i + 16))) for i in (0, 16)]


def _lanes(numbers: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_WORD, len(numbers)), list(numbers))


@intrinsic
def blend_cells(
    typing: Any, target: Any, to: Any, line: Any, before: Any, after: Any, shares: Any, x: Any
) -> Any:
    """For ``FLOATS`` samples from ``x``, go ``shares`` of the way between two cells of ``line``.

    The uint32 ``before`` and ``after`` rise by at most one a sample. The rest is float32.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, cells, *by_sample = (
            _data(context, builder, signature, args, i) for i in (0, 2, 3, 4, 5)
        )
        real = ir.FloatType()

        def loaded(data: Any, index: Any, kind: Any) -> Any:
            return builder.load(_vector_at(builder, data, index, FLOATS, kind), align=4)

        def values(indices: Any) -> Any:
            first = builder.load(builder.gep(indices, [args[6]]))
            steps = builder.sub(loaded(indices, args[6], _WORD), _splat(builder, first, FLOATS))
            return _looked_up(builder, loaded(cells, first, real), steps)

        low, high = values(by_sample[0]), values(by_sample[1])
        step = builder.fmul(loaded(by_sample[2], args[6], real), builder.fsub(high, low))
        builder.store(builder.fadd(low, step), _vector_at(builder, into, args[1], FLOATS, real), 4)

    return types.void(target, types.intp, line, before, after, shares, types.intp), generate


@intrinsic
def prefetch(typing: Any, source: Any, start: Any) -> Any:
    """Start to bring ``source[start]`` into the second cache. It may lie beyond the array."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.gep(_data(context, builder, signature, args, 0), [args[1]])
        kind = ir.FunctionType(ir.VoidType(), [address.type, _WORD, _WORD, _WORD])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, _WORD(0), _WORD(2), _WORD(1)])

    return types.void(source, types.intp), generate


@intrinsic
def pick_rows(
    typing: Any, target: Any, to: Any, source: Any, start: Any, picks: Any, pitch: Any, count: Any
) -> Any:
    """``target[to:to + PICKED] = source[start + picks]``, in ``count`` rows ``pitch`` apart."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of, order = (_data(context, builder, signature, args, i) for i in (0, 2, 4))
        with cgutils.for_range(builder, args[6]) as row:
            # Loaded before the loop, they would be taken apart there, and not make a shuffle.
            indices = builder.load(_vector_at(builder, order, args[1].type(0), PICKED), align=1)
            first = builder.mul(row.index, args[5])
            there, here = (
                _vector_at(builder, data, builder.add(first, offset), PICKED)
                for data, offset in ((into, args[1]), (out_of, args[3]))
            )
            builder.store(_looked_up(builder, builder.load(here, align=1), indices), there, align=1)

    intp = types.intp
    return types.void(target, intp, source, intp, picks, intp, intp), generate


@intrinsic
def copy_chunk(typing: Any, target: Any, to: Any, source: Any, start: Any) -> Any:
    """``target[to:to + CHUNK] = source[start:start + CHUNK] ^ FLIP``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, out_of = (_data(context, builder, signature, args, i) for i in (0, 2))
        chunk = builder.load(_vector_at(builder, out_of, args[3], CHUNK), align=1)
        chunk = builder.xor(chunk, ir.Constant(chunk.type, [FLIP] * CHUNK))
        builder.store(chunk, _vector_at(builder, into, args[1], CHUNK), align=1)

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic
def fill_chunk(typing: Any, target: Any, to: Any, byte: Any) -> Any:
    """``target[to:to + CHUNK] = byte ^ FLIP``."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into = _vector_at(builder, _data(context, builder, signature, args, 0), args[1], CHUNK)
        builder.store(_splat(builder, builder.xor(args[2], _BYTE(FLIP)), CHUNK), into, align=1)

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
        index, vector = args[5].type, ir.VectorType(_BYTE, LANES)
        state = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        values = builder.gep(values, [args[3]])
        with cgutils.for_range_slice(builder, args[5], args[6], index(1)) as (split, _):
            row = builder.gep(table, [builder.mul(split, index(4))])
            position, *repeated = (builder.load(builder.gep(row, [index(i)])) for i in range(4))
            threshold, first, right = (
                builder.bitcast(_splat(builder, each, LANES // 4), vector) for each in repeated
            )
            taps = _vector_at(builder, values, builder.zext(position, index), LANES)
            held = builder.load(state)
            moves = builder.and_(
                builder.icmp_signed(">", builder.load(taps, align=1), threshold),
                builder.icmp_unsigned("==", held, first),
            )
            builder.store(builder.select(moves, right, held), state)
        builder.store(builder.load(state), _vector_at(builder, into, args[1], LANES), align=1)

    intp = types.intp
    return types.void(leaves, intp, block, intp, splits, intp, intp), generate


@intrinsic
def route_by_level(
    typing: Any, leaves: Any, to: Any, block: Any, lane: Any, levels: Any, tree: Any
) -> Any:
    """Send ``LANES`` samples through a tree whose levels each read at most ``SHARED`` columns.

    A sample holds its node's number within the level, and looks that node's threshold up. So a
    level costs as much as two splits do in `route`. ``levels`` is (n_trees, LEVELS, SHARED, 5)
    uint32: for each column, the bytes of 16 nodes' thresholds, and its position in ``block``.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, values, table = (_data(context, builder, signature, args, i) for i in (0, 2, 4))
        index, vector = args[5].type, ir.VectorType(_BYTE, CHUNK)
        values = builder.gep(values, [args[3]])
        table = builder.gep(table, [builder.mul(args[5], index(LEVELS * SHARED * 5))])
        nodes = {start: ir.Constant(vector, None) for start in range(0, LANES, CHUNK)}
        for level in range(LEVELS):
            moves = dict.fromkeys(nodes, ir.Constant(vector, None))
            for step in range(level * SHARED, level * SHARED + min(2**level, SHARED)):
                thresholds = builder.load(_vector_at(builder, table, index(5 * step), 16), align=1)
                position = builder.load(builder.gep(table, [index(5 * step + 4)]))
                column = builder.gep(values, [builder.zext(position, index)])
                for start, node in nodes.items():
                    taps = builder.load(_vector_at(builder, column, index(start), CHUNK), align=1)
                    own = _looked_up_among_16(context, builder, thresholds, node)
                    is_above = builder.sext(builder.icmp_signed(">", taps, own), vector)
                    moves[start] = builder.or_(moves[start], is_above)
            # A move to the right is −1.
            nodes = {at: builder.sub(builder.add(n, n), moves[at]) for at, n in nodes.items()}
        for start, node in nodes.items():
            where = _vector_at(builder, into, builder.add(args[1], index(start)), CHUNK)
            builder.store(node, where, align=1)

    intp = types.intp
    return types.void(leaves, intp, block, intp, levels, intp), generate


@intrinsic
def sum_leaves(
    typing: Any, sums: Any, to: Any, leaves: Any, lane: Any, tables: Any, start: Any, count: Any
) -> Any:
    """Look up ``CHUNK`` samples' leaves in up to 256 trees, and add up each byte of the values.

    Tree t's leaves are at ``leaves[t·LANES + lane:]``, and its table is ``tables[start + t]``,
    (2, TABLE) bytes. Byte b's sums go to ``sums[b, to:to + CHUNK]``, which is (2, LANES) uint16.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, reached, values = (_data(context, builder, signature, args, i) for i in (0, 2, 4))
        index, pairs = args[5].type, ir.VectorType(_PAIR, CHUNK // 2)
        eight = ir.Constant(pairs, [8] * (CHUNK // 2))
        # Two samples' bytes are added as one 16-bit number, and the upper one's also on their own.
        both, upper = (
            [cgutils.alloca_once_value(builder, ir.Constant(pairs, None)) for _ in range(2)]
            for _ in range(2)
        )
        with cgutils.for_range(builder, args[6]) as tree:
            where = builder.add(builder.mul(tree.index, index(LANES)), args[3])
            leaf = builder.load(_vector_at(builder, reached, where, CHUNK), align=1)
            first = builder.mul(builder.add(args[5], tree.index), index(2 * TABLE))
            for byte in range(2):
                where = builder.add(first, index(byte * TABLE))
                table = builder.load(_vector_at(builder, values, where, TABLE), align=1)
                found = builder.bitcast(_looked_up(builder, table, leaf), pairs)
                for total, term in (both[byte], found), (upper[byte], builder.lshr(found, eight)):
                    builder.store(builder.add(builder.load(total), term), total)
        alternate = [i // 2 + i % 2 * CHUNK // 2 for i in range(CHUNK)]
        for byte in range(2):
            odd = builder.load(upper[byte])
            even = builder.sub(builder.load(both[byte]), builder.shl(odd, eight))
            merged = builder.shuffle_vector(even, odd, _lanes(alternate))
            target = builder.gep(into, [builder.add(args[1], index(byte * LANES))])
            builder.store(merged, builder.bitcast(target, merged.type.as_pointer()), align=2)

    intp = types.intp
    return types.void(sums, intp, leaves, intp, tables, intp, intp), generate


@intrinsic
def sum_above(
    typing: Any, sums: Any, table: Any, thresholds: Any, pairs: Any, rows: Any, count: Any
) -> Any:
    """In each of ``GROUP`` columns, add up the ``pairs`` of the rows that exceed its threshold.

    ``table`` is (n, GROUP) bytes, ``pairs`` (n, 2) int32, and ``sums`` (2, GROUP) int32. Only the
    ``count`` uint32 ``rows`` take part.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        into, values, limits, terms, order = (
            _data(context, builder, signature, args, i) for i in range(5)
        )
        index, zero = args[5].type, ir.Constant(ir.VectorType(_WORD, GROUP), None)
        limit = builder.zext(
            builder.load(_vector_at(builder, limits, index(0), GROUP), align=1), zero.type
        )
        totals = [cgutils.alloca_once_value(builder, zero) for _ in range(2)]
        with cgutils.for_range(builder, args[5]) as place:
            row = builder.zext(builder.load(builder.gep(order, [place.index])), index)
            own = _vector_at(builder, values, builder.mul(row, index(GROUP)), GROUP)
            is_above = builder.icmp_signed(
                ">", builder.zext(builder.load(own, align=1), zero.type), limit
            )
            for k, total in enumerate(totals):
                term = builder.gep(terms, [builder.add(builder.mul(row, index(2)), index(k))])
                masked = builder.select(is_above, _splat(builder, builder.load(term), GROUP), zero)
                builder.store(builder.add(builder.load(total), masked), total)
        for k, total in enumerate(totals):
            builder.store(
                builder.load(total), _vector_at(builder, into, index(k * GROUP), GROUP, _WORD), 4
            )

    return types.void(sums, table, thresholds, pairs, rows, types.intp), generate
