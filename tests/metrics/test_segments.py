from itertools import groupby

import numpy as np
import pytest

from vicinal.metrics import Segments


def segments_of(labels):
    runs = groupby(range(len(labels)), labels.__getitem__)
    return [(label, set(rows)) for label, rows in runs]


def naive_counts(truth, predicted, overlap):
    true, found, hit = segments_of(truth), segments_of(predicted), set()
    for label, rows in found:
        ious = [len(rows & its) / len(rows | its) * (label == name) for name, its in true]
        if max(ious) >= overlap:
            hit.add(np.argmax(ious))
    return np.array([len(true), len(found), len(hit)])


@pytest.mark.parametrize("overlap", [0.1, 0.25, 0.5, 1])
def test_counts_equal_the_definitions(overlap):
    rng = np.random.default_rng(0)
    segments, expected = Segments(overlap), 0
    for _ in range(60):
        truth, predicted = (
            np.repeat(rng.integers(3, size=30), rng.integers(1, 6, size=30))[:30] for _ in range(2)
        )
        segments.add(truth, predicted)
        expected += naive_counts(truth, predicted, overlap)
    assert [segments.n_true, segments.n_predicted, segments.n_matched] == expected.tolist()
    precision, recall = expected[2] / expected[1], expected[2] / expected[0]
    assert segments.f1() == pytest.approx(2 * precision * recall / (precision + recall))


def test_segments_end_with_their_sequence():
    assert Segments().add([1, 1], [1, 1]).add([1], [1]).n_true == 2


def test_unlabeled_rows_neither_end_a_segment_nor_add_to_it():
    truth, predicted = ["a", None, "a", "b", None], list("ababa")
    segments = Segments(1).add(truth, predicted, [each is not None for each in truth])
    assert (segments.n_true, segments.n_predicted, segments.f1()) == (2, 2, 1)
    with pytest.raises(ValueError, match="labels are missing"):
        Segments().add(truth, predicted)


def test_bad_input():
    with pytest.raises(ValueError, match="one sequence at a time"):
        Segments().add([[1]], [[1]])
    with pytest.raises(ValueError, match="no labeled samples"):
        Segments().add([1], [1], [False]).f1()
    with pytest.raises(ValueError, match="overlap"):
        Segments(50)
