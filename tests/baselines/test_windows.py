from itertools import pairwise

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from vicinal.baselines import RecurrentSlidingWindow, SlidingWindow
from vicinal.baselines.base import Chains
from vicinal.baselines.windows import walk


def test_a_window_sees_exactly_its_radius():
    signal = np.random.default_rng(0).integers(2, size=(400, 1))
    labels = np.roll(signal[:, 0], -2)
    models = [SlidingWindow(LogisticRegression(), radius=radius) for radius in (1, 2)]
    near, far = (model.fit(signal, labels).score(signal, labels) for model in models)
    assert near < 0.65 and far > 0.99


@pytest.mark.parametrize("radius", [1, 3])
def test_walking_equals_the_loop_for_an_arbitrary_classifier(radius):
    bounds = np.array([0, 1, 40, 42, 120])
    table = np.random.default_rng(0).integers(3, size=(120, *[4] * radius))
    expected = []
    for start, stop in pairwise(bounds):
        history = [-1] * radius
        for row in range(start, stop):
            expected.append(table[row, *history])
            history = [expected[-1], *history[:-1]]
    codes = walk(lambda rows, history: table[rows, *history.T], Chains(bounds), radius)
    assert codes.tolist() == expected


def test_the_recurrent_window_equals_the_loop(runs):
    table, labels = runs(1, 300, run=10)
    x, flags = table.a.to_numpy(np.float32), labels[:, None] == ["rest", "walk"]

    def inputs(row, previous):
        return [*x[np.clip([row - 1, row, row + 1], 0, 299)], row == 0, row == 299, *previous]

    regression = LogisticRegression(tol=1e-8)
    model = RecurrentSlidingWindow(regression, radius=1, history="true").fit(x[:, None], labels)
    regression.fit(list(map(inputs, range(300), [(0, 0), *flags])), labels)
    expected, previous = [], (0, 0)
    for row in range(300):
        expected.append(regression.predict_proba([inputs(row, previous)])[0])
        previous = expected[-1] == expected[-1].max()
    np.testing.assert_allclose(model.predict_proba(x[:, None]), expected, atol=1e-2)


@pytest.mark.parametrize("history", ["predicted", "true"])
def test_one_long_sequence_takes_few_calls(history, runs):
    calls = []

    class Counting(LogisticRegression):
        def predict_proba(self, X):
            calls.append(len(X))
            return super().predict_proba(X)

    model = RecurrentSlidingWindow(Counting(), history=history).fit(*runs(1, 2000))
    calls.clear()
    model.predict(runs(1, 5000, seed=1)[0])
    assert len(calls) < 40 and sum(calls) < 6 * 5000


def test_predicted_history_is_out_of_fold():
    histories = []

    class Memorizing(KNeighborsClassifier):
        def fit(self, X, y):
            histories.append(X[:, -1])
            return super().fit(X, y)

    rng = np.random.default_rng(0)
    noise, labels = rng.normal(size=(600, 2)), rng.integers(2, size=600)
    RecurrentSlidingWindow(Memorizing(1), radius=1).fit(noise, labels)
    assert 0.4 < np.mean(histories[-1][1:] == labels[:-1]) < 0.6
