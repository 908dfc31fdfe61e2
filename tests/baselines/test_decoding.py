"""The Markov models against enumeration of every path, under models that are fitted anew here."""

from itertools import product
from math import prod

import numpy as np
import pandas as pd
import pycrfsuite
import pytest
from sklearn.linear_model import LogisticRegression

from vicinal.baselines import HMM, MEMM, LinearChainCRF


def flag_sequences(n_classes, lengths, seed):
    rng = np.random.default_rng(seed)
    labels = [np.cumsum(rng.random(n) < 0.3) % n_classes for n in lengths]
    rates = [np.where(each[:, None] == np.arange(3), 0.7, 0.3) for each in labels]
    return [(rng.random(each.shape) < each).astype(float) for each in rates], labels


def assert_equals_enumeration(model, sequences, step):
    """``step(previous, label, row)`` is a path's factor for one row; previous is -1 at first."""
    classes = range(len(model.classes_))
    answers = zip(sequences, model.predict(sequences), model.predict_proba(sequences), strict=True)
    for rows, predicted, marginals in answers:
        paths = np.array(list(product(classes, repeat=len(rows))))
        odds = np.array([prod(map(step, [-1, *path], path, rows)) for path in paths])
        np.testing.assert_array_equal(predicted, paths[odds.argmax()])
        expected = np.column_stack([odds @ (paths == label) for label in classes]) / odds.sum()
        np.testing.assert_allclose(marginals, expected, atol=1e-6)


@pytest.mark.parametrize(("n_classes", "weight"), [(2, 1), (3, 1), (3, 0.5)])
def test_hmm(n_classes, weight):
    X, y = flag_sequences(n_classes, [20] * 6, 0)
    rows, labels = np.vstack(X), np.concatenate(y)
    before = np.concatenate([[-1, *each[:-1]] for each in y])

    def step(previous, label, row):
        followers, own = labels[before == previous], rows[labels == label]
        emitted = ((own == row).sum(axis=0) + 1) / (len(own) + 2)
        move = ((followers == label).sum() + 1) / (len(followers) + n_classes)
        return move * emitted[~np.isnan(row)].prod() ** weight

    test = flag_sequences(n_classes, [5, 1, 4, 5], 1)[0]
    test[0][2, 1] = np.nan
    assert_equals_enumeration(HMM(emission_weight=weight).fit(X, y), test, step)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_memm(n_classes):
    X, y = flag_sequences(n_classes, [20] * 6, 0)

    def inputs(previous, row):
        return [*row, 1, *(previous == np.arange(n_classes))]

    before = np.concatenate([[-1, *each[:-1]] for each in y])
    regression = LogisticRegression(fit_intercept=False)
    regression.fit(list(map(inputs, before, np.vstack(X))), np.concatenate(y))

    def step(previous, label, row):
        return regression.predict_proba([inputs(previous, row)])[0, label]

    test = flag_sequences(n_classes, [4, 1, 3, 4], 1)[0]
    assert_equals_enumeration(MEMM(radius=0).fit(X, y), test, step)


def test_crf_equals_crfsuites_own_tagger(tmp_path):
    X, y = flag_sequences(3, [20] * 6, 0)

    def items(rows):
        return [["bias", *map(str, np.flatnonzero(row))] for row in rows]

    every_feature = {"feature.possible_states": True, "feature.possible_transitions": True}
    trainer = pycrfsuite.Trainer(params=every_feature, verbose=False)
    for rows, labels in zip(X, y, strict=True):
        trainer.append(items(rows), labels.astype(str))
    trainer.train(str(tmp_path / "model"))
    model, (rows,) = LinearChainCRF(radius=0).fit(X, y), flag_sequences(3, [30], 1)[0]
    with pycrfsuite.Tagger().open(str(tmp_path / "model")) as tagger:
        assert model.predict(rows).astype(str).tolist() == tagger.tag(items(rows))
        expected = [[tagger.marginal(label, row) for label in "012"] for row in range(30)]
    np.testing.assert_allclose(model.predict_proba(rows), expected, atol=1e-3)


def test_hmm_discounts_repeated_columns(runs):
    table, labels = runs()
    repeated = pd.concat([table.trip, *(table.a.rename(i) for i in range(16))], axis=1)
    assert HMM(sequence="trip").fit(table, labels).emission_weight_ >= 1 / 2
    assert HMM(sequence="trip").fit(repeated, labels).emission_weight_ <= 1 / 8
