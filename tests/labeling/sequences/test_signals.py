"""Raw signals, live labels, tokens and the linear learner."""

import tracemalloc
from copy import copy
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import softmax
from sklearn.linear_model import LogisticRegression

from vicinal import SequenceLabeler, load
from vicinal.context import Window
from vicinal.kernels.sequences import descend, margins
from vicinal.labeling.sequences import stretches
from vicinal.labeling.sequences.epochs import statistic_names, window_statistics
from vicinal.labeling.sequences.predictor import SequencePredictor
from vicinal.metrics.segments import Spans, are_spans
from vicinal.practice.recordings import make_recording

ROLES = {"sequence": "person", "order": "time"}
QUICK = {"folds": 2, "max_samples": 600}


def recordings(people, rate=50, bouts=10):
    tables, labels = [], []
    for number in people:
        rows, spans = make_recording(f"p{number}", np.random.default_rng(number), rate, bouts)
        tables.append(rows)
        labels += [*spans.label.repeat((spans.end - spans.start) * rate)]
    return pd.concat(tables, ignore_index=True), np.array(labels)


@cache
def raw_model():
    return SequenceLabeler(**ROLES, stages=2, folds=2).fit(*recordings(range(4)))


def test_statistics_agree_with_scipy():
    signals = np.random.default_rng(0).gamma(2, size=(3, 200))
    signals[1] += 9 * np.sin(np.arange(200) * np.pi / 2)
    found = window_statistics(signals, np.array([40]), 101)[:, 0]
    found = dict(zip(statistic_names("xyz", 101), found, strict=True))
    x, y, z = window = signals[:, 40:141]
    expected = {
        "x mean": x.mean(),
        "y spread": np.cbrt(y.std()),
        "z skew": stats.skew(z),
        "x kurtosis": stats.kurtosis(x, fisher=False),
        "x high": np.quantile(x, 0.9),
        "magnitude median": np.median(np.linalg.norm(window, axis=0)),
        "x with z": stats.pearsonr(x, z)[0],
    }
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert max((name for name in found if name.startswith("y band")), key=found.get) == "y band 7"


def test_a_raw_signal_is_labeled_by_epochs_without_flicker():
    rows, labels = recordings([7])
    predicted = raw_model().predict(rows)
    assert 10 < raw_model().epoch_ < 60
    assert (predicted == labels).mean() > 0.93
    assert (predicted[1:] != predicted[:-1]).sum() <= 14
    assert raw_model().class_counts_.sum() == len(recordings(range(4))[0])
    shuffled = rows.sample(frac=1, random_state=0)
    assert (raw_model().predict(shuffled) == predicted[shuffled.index]).all()


def test_slow_readings_keep_their_rows():
    rng = np.random.default_rng(0)
    labels = np.repeat(np.arange(24) % 2, 200)
    table = pd.DataFrame({"light": 8.0 * labels + rng.normal(size=len(labels))})
    assert SequenceLabeler(stages=1, **QUICK).fit(table, labels).epoch_ == 1


@pytest.mark.parametrize("rate", [25, 100])
def test_another_rate_is_resampled(rate):
    rows, labels = recordings([7], rate)
    rows[["x", "y", "z"]] += np.random.default_rng(0).normal(0, 0.12 * (rate > 50), (len(rows), 3))
    with pytest.warns(UserWarning, match="resampled"):
        assert raw_model().score(rows, labels) > 0.8


def at_rates(rates, seed=7):
    """One recording whose parts keep every so-manyth row of 200 a second."""
    rows, labels = recordings([seed], 200)
    parts = np.array_split(np.arange(len(rows)), len(rates))
    kept = np.concatenate([part[:: 200 // rate] for part, rate in zip(parts, rates, strict=True)])
    return rows.iloc[kept], labels[kept]


@pytest.mark.filterwarnings("ignore:The rows come")
def test_a_change_of_rate_is_followed():
    assert raw_model().score(*at_rates([50, 200, 100, 50])) > 0.93


@pytest.mark.filterwarnings("ignore:The rows come")
def test_irregular_rows_count_by_their_times():
    rows, labels = recordings([7], 200)
    chance = np.where(rows.time % 4 < 2, 0.15, 0.6)
    kept = np.random.default_rng(0).random(len(rows)) < chance
    assert raw_model().score(rows[kept], labels[kept]) > 0.9


def test_rows_that_are_stamped_on_arrival_keep_their_spacing():
    rows, _ = recordings([7])
    packets = rows.assign(time=rows.index // 10 / 5 + rows.index % 10 * 1e-4)
    assert (raw_model().predict(packets) == raw_model().predict(rows)).mean() > 0.99


def test_training_rows_may_change_their_rate():
    rows, labels = zip(*(at_rates([50, 25, 50, 100], seed) for seed in range(4)), strict=True)
    model = SequenceLabeler(**ROLES, stages=2, folds=2).fit(list(rows), list(labels))
    with pytest.warns(UserWarning, match="resampled"):
        assert model.score(*recordings([7], 200)) > 0.9


def test_single_rows_of_a_signal_are_resampled_and_events_are_not():
    rng = np.random.default_rng(0)
    labels = np.arange(2000) // 50 % 2
    table = pd.DataFrame({"time": np.arange(2000.0), "level": labels + rng.normal(size=2000)})
    doubled = table.loc[table.index.repeat(2)].assign(time=np.arange(4000) / 2)
    model = SequenceLabeler(order="time", epoch=None, stages=2, **QUICK).fit(table, labels)
    with pytest.warns(UserWarning, match="resampled"):
        assert (model.predict(doubled)[::2] == model.predict(table)).all()
    model.fit(table, table.level > 0.5)
    events = table.assign(time=rng.exponential(size=2000).cumsum())
    assert model.score(events, table.level > 0.5) > 0.95


@pytest.mark.filterwarnings("ignore:The rows come")
@pytest.mark.parametrize("settings", [{}, {"shifts": [0, 1]}])
@pytest.mark.parametrize("epoch", [None, 0.04])
def test_windows_get_the_answers_of_the_whole(monkeypatch, epoch, settings):
    model = SequenceLabeler(**ROLES, epoch=epoch, stages=3, **QUICK, **settings)
    model.fit(*recordings(range(2)))
    rows = recordings([7], bouts=50)[0]
    rows = rows.drop(rows.index[20_000:30_000:2])
    monkeypatch.setattr(SequencePredictor, "window_size", 2**20)
    whole = model.predict(rows), model.predict_proba(rows)
    monkeypatch.setattr(SequencePredictor, "window_size", 2**13)
    monkeypatch.setattr(stretches, "BATCH", 2**13)
    assert (model.predict(rows) == whole[0]).all()
    np.testing.assert_array_equal(model.predict_proba(rows), whole[1])


def test_untidy_clocks_and_dropouts_are_survived():
    rows, labels = recordings([7])
    kept = np.random.default_rng(0).random(len(rows)) > 0.03
    kept[3000:4000] = False
    rows.loc[5000:5020, "x"] = np.nan
    coarse = rows.assign(time=rows.time // 1)
    for table in rows, coarse:
        assert raw_model().score(table[kept], labels[kept]) > 0.9
    assert len(raw_model().predict(rows[:1])) == 1
    lenient = copy(raw_model()).set_params(allow_unfamiliar=True)
    with pytest.warns(UserWarning, match="column 'z'"):
        assert len(lenient.predict(rows[:99].assign(x=np.nan, y=0.0, z=1e30))) == 99


def test_an_epoch_that_hides_a_class_is_refused():
    rows, labels = recordings([0])
    labels[3:5] = "fall"
    with pytest.raises(ValueError, match="fall never fills"):
        SequenceLabeler(**ROLES, epoch="1s").fit(rows, labels)


def mixed(seed, n=900):
    rng = np.random.default_rng(seed)
    labels = np.repeat(rng.integers(3, size=n // 15), 15)
    table = pd.DataFrame({"person": np.arange(n) // (n // 2), "time": np.arange(n) / 10})
    table.loc[n // 4 :, "time"] += 100
    table["a"], table["b"] = np.roll(labels, 2) + rng.normal(size=(2, n))
    table["code"] = np.where(rng.random(n) < 0.3, labels, rng.integers(3, size=n)).astype(str)
    return table, labels


LIVE = {
    "rows": ({"lookahead": 0}, 0),
    "ahead": ({"lookahead": 9, "stages": 3}, 9),
    "neighbors": ({"lookahead": "0.4s", "stages": 2, "neighbors": 5}, 4),
    "epochs": ({"lookahead": 0, "epoch": 0.3, "stages": 2}, 0),
    "epochs ahead": ({"lookahead": 17, "epoch": 0.3, "stages": 2}, 17),
    "words": ({"lookahead": 3, "words": "code", "stages": 2}, 3),
    "foreign": ({"lookahead": 2, "classifier": LogisticRegression()}, 2),
}


@cache
def live(name):
    table, labels = mixed(0)
    if name == "foreign":
        table = table.drop(columns="code")
    return SequenceLabeler(**ROLES, **QUICK, **LIVE[name][0]).fit(table, labels)


@pytest.mark.parametrize("name", LIVE)
def test_no_later_row_changes_a_live_label(name):
    model, ahead, table = live(name), LIVE[name][1], mixed(1)[0]
    whole = model.predict_proba(table)
    for cut in np.random.default_rng(0).integers(ahead + 1, len(table), 6):
        changed = pd.concat([table[:cut], mixed(cut)[0][cut:]])
        for other in changed, table[:cut]:
            found = model.predict_proba(other)[: cut - ahead]
            assert np.allclose(found, whole[: cut - ahead], rtol=0, atol=1e-6 * (name == "foreign"))
        assert not np.array_equal(model.predict_proba(changed), whole)


@pytest.mark.parametrize("name", LIVE)
def test_a_stream_gives_the_labels_of_predict_on_time(name, tmp_path):
    live(name).save(tmp_path / "m.vicinal")
    model, ahead = load(tmp_path / "m.vicinal", trust=True), LIVE[name][1]
    table, rng = mixed(1, 3000)[0], np.random.default_rng(0)
    stream, found, done = model.stream(), [], 0
    while done < len(table):
        size = rng.choice([0, 1, 1, 2, 7, 200])
        rows = table[done : done + size]
        found += [*stream.push(rows.iloc[0].to_dict() if size == 1 else rows)]
        done += len(rows)
        assert done - ahead <= len(found) <= done
    assert [*found, *stream.flush()] == live(name).predict(table).tolist()


@pytest.mark.parametrize("name", ["rows", "epochs"])
def test_a_stream_holds_no_more_as_it_goes(name):
    stream, table, held = live(name).stream(), mixed(1, 3000)[0].assign(person=0), []
    tracemalloc.start()
    for turn in range(12):
        stream.push(table.assign(time=(np.arange(3000) + 3000 * turn) / 10))
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[-1] - held[3] < 8 * 3000 * 4  # what one number a row would take


def test_what_cannot_be_live_is_refused():
    table, labels = mixed(0)
    with pytest.raises(ValueError, match="lookahead=0"):
        raw_model().stream()
    for settings in {"context": Window()}, {"graph_cut": 2}:
        with pytest.raises(ValueError, match="see ahead"):
            SequenceLabeler(lookahead=0, **settings).fit(table, labels)
    stream = live("rows").stream()
    first = stream.push(table[:600])
    with pytest.raises(ValueError, match="in order"):
        stream.push(table[500:510])
    with pytest.raises(ValueError, match="goes on after"):
        stream.push(table[:1])
    assert [*first, *stream.push(table[600:])] == live("rows").predict(table).tolist()


def test_descent_finds_what_lbfgs_finds():
    rng = np.random.default_rng(0)
    dense = np.c_[np.ones(3000), rng.normal(size=(3000, 3))].astype(np.float32)
    picked = rng.integers(4, 9, (3000, 1))
    full = np.c_[dense, np.eye(9)[picked[:, 0], 4:]]
    codes = (full @ rng.normal(size=(9, 3)) + rng.gumbel(size=(3000, 3))).argmax(axis=1)
    ones, visits = np.ones(3000, np.float32), rng.integers(3000, size=90_000)
    weights = descend(dense, picked, codes, ones, visits, 0.3 * ones[:9], 3)
    expected = LogisticRegression(C=1e4, max_iter=999).fit(full, codes).predict_proba(full)
    assert np.abs(softmax(margins(weights, dense, picked), axis=1) - expected).mean() < 0.01


def test_the_linear_learner_carries_over_to_drifted_days():
    def days(levels, seed):
        rng = np.random.default_rng(seed)
        labels = np.repeat(rng.integers(2, size=30 * len(levels)), 10)
        outside = np.repeat(levels, 300) + rng.normal(size=len(labels))
        inside = outside + labels + rng.normal(0, 0.15, len(labels))
        day = np.arange(len(labels)) // 300
        return pd.DataFrame({"day": day, "inside": inside, "outside": outside}), labels

    model = SequenceLabeler(sequence="day", folds=3).fit(*days([0, 2, 4, 6], 0))
    assert model.score(*days([11, -5], 1)) > 0.97


def test_unseen_words_are_known_by_their_spelling_and_neighbors():
    def text(seed, letters):
        rng, rows = np.random.default_rng(seed), []
        for line in range(80):
            a, b, c, d = ("".join(rng.choice([*letters], 5)) for _ in range(4))
            parts = [[(a.title(), "name")], [(b + "ció", "noun")]]
            parts += [[("el", "article"), (c, "noun")], [("se", "pronoun"), (d, "verb")]]
            rows += [(line, *pair) for index in rng.permutation(4) for pair in parts[index]]
        table = pd.DataFrame(rows, columns=["line", "word", "tag"])
        return table, table.pop("tag")

    model = SequenceLabeler(sequence="line", words="word").fit(*text(0, "abcdefg"))
    assert model.score(*text(1, "abcñøжш")) > 0.97


def test_patterns_of_symbols_are_learned():
    def codes(seed):
        symbols = np.random.default_rng(seed).integers(6, size=4000)
        labels = ((np.roll(symbols, 1) + np.roll(symbols, 2)) % 6 < 2) | (np.roll(symbols, -6) == 0)
        return pd.DataFrame({"run": np.arange(4000) // 500, "event": symbols.astype(str)}), labels

    model = SequenceLabeler(sequence="run", stages=1, folds=3).fit(*codes(0))
    assert model.score(*codes(1)) > 0.97


def test_spans_need_both_ends_and_the_type():
    spans = Spans()
    spans.add(["B-A", "I-A", "O", "B-B", "B-B", "S-C"], ["B-A", "O", "O", "I-B", "B-A", "S-C"])
    assert (spans.n_true, spans.n_predicted, spans.n_right) == (4, 4, 2)
    assert are_spans("BIO")
    assert not any(map(are_spans, ["ESL", ["B-A", "noun"]]))
