import numpy as np
import pytest

from vicinal.kernels.extra_trees import grow


def naive(rows, codes, weights, n_classes, luck):
    """Return the same tree as nested tuples, one split at a time."""

    def purity(own):
        totals = np.bincount(codes[own], weights[own], n_classes)
        return (totals**2).sum() / totals.sum()

    def node(own):
        places, offered = luck[len(nodes)].astype(int)
        options = []
        for column, values in enumerate(rows[own].T.astype(int)):
            threshold = values.min() + places[column] * np.ptp(values) // 256
            left, right = own[values <= threshold], own[values > threshold]
            if len(right) and len(set(codes[own])) > 1:
                gain = purity(left) + purity(right) - purity(own)
                options.append((offered[column], gain, column, threshold, left, right))
        best = max(options, key=lambda each: each[:2], default=None)
        nodes.append({"rows": own, "best": best})
        return nodes[-1]

    nodes = []
    node(np.arange(len(rows)))
    while len(nodes) < len(luck) and (
        open_ := [n for n in nodes if n["best"] and "below" not in n]
    ):
        parent = max(open_, key=lambda each: each["best"][1])
        parent["below"] = [node(own) for own in parent["best"][4:]]

    def flattened(at):
        if "below" not in at:
            return [], [np.bincount(codes[at["rows"]], weights[at["rows"]], n_classes)]
        (splits, leaves), (more_splits, more_leaves) = map(flattened, at["below"])
        return [(len(leaves), *at["best"][2:4]), *splits, *more_splits], leaves + more_leaves

    return flattened(nodes[0])


@pytest.mark.parametrize(
    ("n_columns", "n_classes", "n_leaves"), [(1, 2, 6), (5, 3, 12), (70, 4, 9)]
)
def test_a_tree_equals_the_naive_one(n_columns, n_classes, n_leaves):
    rng = np.random.default_rng(n_columns)
    rows = rng.integers(256, size=(900, n_columns), dtype=np.uint8)
    codes = rng.integers(n_classes, size=900, dtype=np.uint8)
    weights = rng.uniform(0.5, 2, 900).astype(np.float32)
    luck = rng.integers(40, 216, size=(2 * n_leaves - 1, 2, n_columns), dtype=np.uint8)
    luck[:, 1] = luck[:, 1] < 100
    splits, leaves = grow(rows, codes, weights, n_classes, luck)
    expected_splits, expected_leaves = naive(rows, codes, weights, n_classes, luck)
    np.testing.assert_array_equal(splits.T, expected_splits)
    np.testing.assert_allclose(leaves, expected_leaves, rtol=1e-6)


def test_rows_that_are_alike_or_of_one_class_make_one_leaf():
    luck, weights = np.ones((9, 2, 2), np.uint8), np.ones(4, np.float32)
    for rows, codes in ([[7, 7]] * 4, [0, 1, 1, 1]), ([[1, 9], [9, 1]] * 2, [1] * 4):
        splits, leaves = grow(np.uint8(rows), np.uint8(codes), weights, 2, luck)
        assert splits.size == 0
        assert leaves.tolist() == [np.bincount(codes).tolist()]
