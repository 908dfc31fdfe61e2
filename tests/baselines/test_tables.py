import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

from vicinal.baselines import HMM, MEMM, LinearChainCRF, RecurrentSlidingWindow, SlidingWindow
from vicinal.errors import InputError

KINDS = [SlidingWindow, RecurrentSlidingWindow, HMM, MEMM, LinearChainCRF]


@pytest.fixture(params=KINDS)
def model(request):
    return request.param(sequence="trip", n_jobs=1)


def test_beats_the_row_alone_and_survives_pickling(model, runs):
    training, test = runs(4), runs(seed=1)
    alone = SlidingWindow(radius=0, sequence="trip", n_jobs=1).fit(*training).score(*test)
    model = pickle.loads(pickle.dumps(model.fit(*training)))
    assert model.score(*test) > alone + 0.1
    np.testing.assert_allclose(model.predict_proba(test[0]).sum(axis=1), 1, atol=1e-5)


def test_the_order_of_rows_makes_no_difference(model, runs):
    table, labels = runs(3, 50, run=10)
    table["time"] = np.arange(len(table))
    mixed = np.random.default_rng(0).permutation(len(table))
    model.set_params(order="time")
    expected = clone(model).fit(table, labels).predict_proba(table)
    model.fit(table.iloc[mixed], labels[mixed])
    np.testing.assert_array_equal(model.predict_proba(table.iloc[mixed]), expected[mixed])


def test_a_list_of_arrays_equals_a_table_and_sequences_are_independent(model, runs):
    table, labels = runs(3, 50, run=10)
    expected = clone(model).fit(table, labels).predict_proba(table)
    arrays = np.split(table[["a", "b"]].to_numpy(), 3)
    model.set_params(sequence=None).fit(arrays, np.split(labels, 3))
    np.testing.assert_allclose(np.vstack(model.predict_proba(arrays)), expected, atol=1e-6)
    np.testing.assert_allclose(model.predict_proba(arrays[1]), expected[50:100], atol=1e-6)


def test_context_stops_at_a_long_gap(runs):
    table, labels = runs(1, 100, run=10)
    table["time"] = np.arange(100) + 1000 * (np.arange(100) >= 50)
    model = MEMM(order="time").fit(table, labels)
    np.testing.assert_allclose(model.predict_proba(table)[50:], model.predict_proba(table[50:]))


def test_untidy_tables(model, runs):
    table, truth = runs(4, 60, run=10, names=list("abc"))
    table["kind"] = np.char.upper(truth)
    table["empty"] = np.nan
    table.loc[::7, "a"] = np.nan
    table.loc[0, "trip"] = 9  # a sequence of one row
    labels = np.where((np.arange(len(table)) % 5 == 2) | (table.trip == 3), "?", truth)
    model.set_params(ignore_label="?").fit(table, labels, groups=table.trip % 2)
    assert model.classes_.tolist() == list("abc")
    assert model.score(table, truth) > 0.95
    strange = table.assign(kind="new", b=np.nan, empty=1.0)
    assert np.isfinite(model.predict_proba(strange)).all()


def test_two_rows_are_enough(model):
    table = pd.DataFrame({"trip": [0, 0], "a": [0.5, 2.0]})
    assert set(model.fit(table, [3, 8]).predict(table)) <= {3, 8}


def test_lines_of_text(model):
    quoted = np.arange(120) // 6 % 2 == 1
    lines = [">" * int(mark) + " word" * (1 + row % 7) for row, mark in enumerate(quoted)]
    table = pd.DataFrame({"trip": np.arange(120) // 40, "line": lines})
    model.set_params(text="line").fit(table, quoted)
    assert model.score(table.assign(line=table.line.str.replace("word", "text")), quoted) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SlidingWindow(radius=-1), "radius"),
        (SlidingWindow("trees"), "classifier"),
        (RecurrentSlidingWindow(radius=0), "radius"),
        (RecurrentSlidingWindow(history="guessed"), "history"),
        (HMM(emission_weight=-1), "emission_weight"),
        (HMM(n_jobs=0), "n_jobs"),
        (HMM(sequence="nowhere"), "no column 'nowhere'"),
        (MEMM(random_state="x"), "random_state"),
        (LinearChainCRF(radius=1.5), "radius"),
    ],
)
def test_bad_settings(model, message, runs):
    table, labels = runs(2, 60, run=5)
    with pytest.raises(InputError, match=message):
        model.fit(table, labels)
    with pytest.raises(NotFittedError):
        model.predict(table)


def test_bad_input(runs):
    table, labels = runs(2, 60, run=5)
    with pytest.raises(InputError, match="only one class"):
        HMM().fit(table, np.zeros(len(table), int))
    with pytest.raises(InputError, match="no group"):
        HMM().fit(table, labels, groups=np.full(len(table), np.nan))
    with pytest.raises(InputError, match="expecting 3 features"):
        HMM().fit(table, labels).predict(np.zeros((5, 2)))


@pytest.mark.parametrize("kind", [SlidingWindow, MEMM])
@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_function_of_many_categories_is_learned(kind, is_sorted):
    rng, codes = np.random.default_rng(0), np.arange(2000) // 4
    codes = codes if is_sorted else rng.permutation(codes)
    table, labels = pd.DataFrame({"code": [f"c{c}" for c in codes]}), rng.integers(3, size=500)
    assert kind(radius=0, n_jobs=1).fit(table, labels[codes]).score(table, labels[codes]) > 0.99
