"""The look-ups that are written for ARM give the right values, and become NEON's shuffles."""

import re

import llvmlite.binding as llvm
import numba
import numpy as np
import pytest

from vicinal.kernels import vectors


@pytest.fixture
def for_arm(monkeypatch):
    """Compiles a function as on ARM. It runs here, since it holds only portable instructions."""
    monkeypatch.setattr(vectors, "_IS_ARM", True)
    return numba.njit(_nrt=False, no_cfunc_wrapper=True)


def apple_instructions(function):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    triple = "arm64-apple-macosx"
    machine = llvm.Target.from_triple(triple).create_target_machine(cpu="apple-m1", opt=3)
    module = llvm.parse_assembly(function.inspect_llvm(function.signatures[0]))
    module.triple, module.data_layout = triple, str(machine.target_data)
    own, _, _ = machine.emit_assembly(module).partition("cpython")  # without Python's wrapper
    return re.findall(r"^\t([a-z][\w.]*)", own, re.MULTILINE)


def test_leaves_are_summed(for_arm):
    rng = np.random.default_rng(0)
    leaves = rng.integers(vectors.TABLE, size=(9, vectors.LANES), dtype=np.uint8)
    tables = rng.integers(256, size=(9, 2, vectors.TABLE), dtype=np.uint8)
    sums = np.zeros((2, vectors.LANES), np.uint16)
    add = for_arm(
        lambda sums, leaves, tables, n: vectors.sum_leaves(sums, 0, leaves, 0, tables, 0, n)
    )
    add(sums, leaves, tables, 9)
    expected = sum(tables[tree][:, leaves[tree]].astype(int) for tree in range(9))
    np.testing.assert_array_equal(sums[:, : vectors.CHUNK], expected[:, : vectors.CHUNK])
    instructions = apple_instructions(add)
    assert instructions.count("tbl.16b") == 8 and len(instructions) < 100


def test_a_tree_is_routed_by_level(for_arm):
    rng = np.random.default_rng(0)
    taps = rng.integers(-128, 128, (2, vectors.LANES), np.int8)
    levels = rng.integers(2**32, size=(1, vectors.LEVELS, vectors.SHARED, 5), dtype=np.uint32)
    levels[..., 4] = 0, vectors.LANES
    found, node = np.zeros(vectors.LANES, np.uint8), np.zeros(vectors.LANES, int)
    route = for_arm(lambda out, taps, levels: vectors.route_by_level(out, 0, taps, 0, levels, 0))
    route(found, taps.view(np.uint8), levels)
    for level, thresholds in enumerate(levels[0].view(np.int8)):
        node = 2 * node + (taps > thresholds[:, node])[: level + 1].any(axis=0)
    np.testing.assert_array_equal(found, node)
    instructions = apple_instructions(route)
    assert instructions.count("tbl.16b") == 64 and len(instructions) < 350


def test_cells_are_blended(for_arm):
    line, shares = np.random.default_rng(0).random((2, 16), np.float32)
    before = np.arange(2, 10, dtype=np.uint32)
    after, out = np.minimum(before + 1, 9), np.zeros(8, np.float32)
    blend = for_arm(
        lambda out, line, a, b, shares: vectors.blend_cells(out, 0, line, a, b, shares, 0)
    )
    blend(out, line, before, after, shares)
    np.testing.assert_array_equal(out, line[before] + shares[:8] * (line[after] - line[before]))
    instructions = apple_instructions(blend)
    assert instructions.count("tbl.16b") == 8 and len(instructions) < 100


def test_gradients_are_summed_with_vector_masks(for_arm):
    rng = np.random.default_rng(0)
    table = rng.integers(256, size=(50, vectors.GROUP), dtype=np.uint8)
    pairs, rows = rng.integers(-99, 99, (50, 2), np.int32), np.arange(0, 50, 3, dtype=np.uint32)
    sums = np.zeros((2, vectors.GROUP), np.int32)
    add = for_arm(
        lambda s, table, t, pairs, rows: vectors.sum_above(s, table, t, pairs, rows, len(rows))
    )
    add(sums, table, table[0], pairs, rows)
    np.testing.assert_array_equal(sums, pairs[rows].T @ (table[rows] > table[0]))
    assert apple_instructions(add).count("add.4s") >= 8
