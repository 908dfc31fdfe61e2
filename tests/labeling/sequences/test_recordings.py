"""What a model must not learn: a study's script, and where a path happened to be."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from sklearn.naive_bayes import GaussianNB

from vicinal import SequenceLabeler, load
from vicinal.labeling import summarize
from vicinal.labeling.sequences.epochs import Epochs
from vicinal.labeling.sequences.movement import Movement
from vicinal.labeling.sequences.script import _describe_joints, reordered
from vicinal.lattice.geometry import whole

QUICK = {"sequence": "person", "folds": 2, "n_jobs": 1}
SCRIPT = [("stand", 18), ("walk", 18), ("sit", 18), ("lie", 18), ("stand", 18), ("run", 18)]
LEVELS = {"stand": (0, 0), "sit": (1.6, 0), "lie": (8, 0), "walk": (0, 6), "run": (0, 12)}


def study(scripts, seed=0):
    """Sitting and standing look much alike, but a script tells them apart."""
    rng, tables = np.random.default_rng(seed), []
    for person, script in enumerate(scripts):
        labels = [name for name, length in script for _ in range(length + rng.integers(-2, 3))]
        values = np.array([LEVELS[name] for name in labels]) + rng.normal(size=(len(labels), 2))
        table = pd.DataFrame(values, columns=["tilt", "motion"])
        tables.append(table.assign(person=person, label=labels))
    table = pd.concat(tables, ignore_index=True)
    return table, table.pop("label")


def free_scripts(count, seed=0):
    rng = np.random.default_rng(seed)
    return [[SCRIPT[i] for i in rng.permutation(len(SCRIPT))] for _ in range(count)]


@cache
def scripted(**settings):
    return SequenceLabeler(**QUICK, **settings).fit(*study([SCRIPT] * 10))


def chosen(model):
    return summarize(model)["chosen"]


@pytest.mark.parametrize("live", [{}, {"lookahead": 4}], ids=["whole", "live"])
def test_a_script_is_not_relied_on(live):
    model, other_day = scripted(**live), study(free_scripts(12), 1)
    assert "reordered bouts" in chosen(model)
    assert model.score(*other_day) > 0.9
    # How much a model leans on a script that it may use varies with the seed.
    leaning = [scripted(script=True, **live, random_state=seed) for seed in range(3)]
    assert model.score(*other_day) > np.mean([each.score(*other_day) for each in leaning]) + 0.03
    assert model.score(*study([SCRIPT] * 4, 1)) > 0.93
    assert model.score(*study([[("stand", 18), ("walk", 18), ("sit", 180)]] * 3, 1)) > 0.9


def test_the_score_and_the_counts_are_not_flattered():
    model, labels = scripted(), study([SCRIPT] * 10)[1]
    assert model.class_counts_.tolist() == labels.value_counts().sort_index().tolist()
    assert (
        model.stage_scores_[model.n_stages_ - 1] < model.score(*study(free_scripts(12), 1)) + 0.02
    )


def test_a_script_can_be_asked_for():
    assert "script" in chosen(scripted(script=True))
    assert scripted(script=True).score(*study([SCRIPT] * 4, 1)) > 0.97
    with pytest.raises(ValueError, match="script must be True or False"):
        scripted(script="no")


def test_copies_stay_in_their_originals_fold():
    # Only a classifier that has met a person can know their labels.
    rng, tables = np.random.default_rng(0), []
    for person in range(8):
        codes = np.arange(4).repeat(20)
        values = np.eye(32)[4 * person + codes] + rng.normal(0, 0.01, (80, 32))
        tables.append(pd.DataFrame(values).add_prefix("c").assign(person=person, label=codes))
    table = pd.concat(tables)
    model = SequenceLabeler(GaussianNB(), stages=1, **QUICK)
    with pytest.warns(UserWarning, match="learned nothing"):
        model.fit(table.drop(columns="label"), table.label)
    assert "reordered bouts" in chosen(model)
    assert model.stage_scores_[0] < 0.5


def test_fit_and_info_tell_of_the_script(vicinal, tmp_path):
    table, labels = study([SCRIPT] * 4)
    table.assign(label=labels).to_csv(tmp_path / "t.csv", index=False)
    model, quick = tmp_path / "m.vicinal", ("--set", "stages=1", "--set", "folds=2")
    fit = "fit", "sequences", tmp_path / "t.csv", "--sequence", "person", *quick, "-o", model
    fit += "--label", "label"
    assert "--set script=True" in vicinal.succeeds(*fit)
    assert "in other\norders" in vicinal.succeeds("info", model)
    assert "may rely on it" in vicinal.succeeds(*fit, "--set", "script=True")


def courses(kind, rng):
    """One person's bouts."""
    names = [*LEVELS]
    if kind == "a step left out":
        return [(name, rng.integers(8, 40)) for name, _ in SCRIPT * 2 if rng.random() > 0.08]
    if kind == "blocks of two classes":
        return [("stand", 20), ("walk", 20)] * 3
    if kind == "two classes at will":
        return [(names[i % 2], rng.integers(8, 60)) for i in range(rng.integers(9, 12))]
    if kind == "a cycle":
        return [(names[i % 4], rng.integers(8, 20)) for i in range(rng.integers(4), 40)]
    steps = rng.choice([-1, 1], 14).cumsum() % len(names)  # only some classes follow each other
    return [(names[i], rng.integers(8, 30)) for i in steps]


@pytest.mark.parametrize(
    ("kind", "is_script"),
    [
        ("a step left out", True),
        ("blocks of two classes", True),
        ("two classes at will", False),
        ("a cycle", False),
        ("rules of order", False),
    ],
)
def test_a_script_is_told_from_real_order(kind, is_script):
    rng = np.random.default_rng(0)
    table, labels = study([courses(kind, rng) for _ in range(8)])
    model = SequenceLabeler(GaussianNB(), stages=1, **QUICK).fit(table, labels)
    assert ("reordered bouts" in chosen(model)) == is_script


@pytest.mark.parametrize("ahead", [None, 0, 7])
def test_reordered_epochs_equal_those_of_reordered_rows(ahead):
    rng, epochs, is_numeric = np.random.default_rng(0), Epochs(5, 1, ahead), np.ones(2, bool)
    codes = np.arange(12).repeat(rng.integers(1, 20, 12))
    rows, places = rng.normal(size=(2, 5 * len(codes))), reordered(codes, rng)
    found = epochs.described(rows, is_numeric, 5 * np.arange(len(codes)))[:, places]
    _describe_joints(found, rows, places, epochs, is_numeric)
    moved = rows.reshape(2, -1, 5)[:, places].reshape(2, -1)
    expected = epochs.described(moved, is_numeric, 5 * np.arange(len(places)))
    np.testing.assert_allclose(found, expected, atol=1e-5)


def tracks(people, by_place=False):
    """A path that rests, creeps and darts. ``by_place``, resting in the east is another class."""
    tables = []
    for person in people:
        rng = np.random.default_rng(person)
        kinds, lengths = rng.integers(3, size=30), rng.integers(15, 40, 30)
        angle, speed = rng.uniform(0, 7, 30), np.array([0, 0.5, 4])[kinds]
        steps = (speed * [np.cos(angle), np.sin(angle)]).repeat(lengths, axis=1)
        x, y = steps.cumsum(axis=1) + rng.normal(0, 0.3, steps.shape)
        x, labels = x - np.median(x), np.array(["rest", "creep", "dart"])[kinds].repeat(lengths)
        labels[by_place & (labels == "rest") & (x > 0)] = "feed"
        tables.append(pd.DataFrame({"person": person, "x": x, "y": y, "label": labels}))
    table = pd.concat(tables, ignore_index=True)
    return table, table.pop("label")


def test_a_path_is_labeled_by_how_it_moves_wherever_it_is():
    model, (table, labels) = SequenceLabeler(**QUICK).fit(*tracks(range(4))), tracks([8, 9])
    assert "movement without position" in chosen(model)
    assert model.score(table, labels) > 0.92
    moved = table.assign(x=table.x + 60, y=table.y - 60)
    assert (model.predict(moved) == model.predict(table)).mean() > 0.998
    model.predict(table.assign(x=table.x + 5000))
    with pytest.raises(ValueError, match="the movement in column 'x'"):
        model.predict(table.assign(x=table.x * 1000))


def test_position_is_kept_where_it_counts():
    model = SequenceLabeler(**QUICK).fit(*tracks(range(6), by_place=True))
    assert "movement" in chosen(model)
    assert model.score(*tracks([8, 9], by_place=True)) > 0.88


def test_movement_agrees_with_plain_windows():
    values = np.random.default_rng(0).normal(size=(2, 400)).cumsum(axis=1) + 1e4
    field = Movement([[0, 1]]).planes(values, None)[4].field
    (speed, spread, _), window = field.read(whole(field.shape))[:, 0, 0, 299], values[:, 268:300]
    shift = window[:, 16:].mean(axis=1) - window[:, :16].mean(axis=1)
    assert speed**3 == pytest.approx(np.linalg.norm(shift), rel=1e-5)
    assert spread**6 == pytest.approx(window.var(axis=1).sum(), rel=1e-5)


def test_a_stream_of_a_path_with_dropouts_equals_predict(tmp_path):
    SequenceLabeler(**QUICK, lookahead=5).fit(*tracks(range(4))).save(tmp_path / "m.vicinal")
    model, table = load(tmp_path / "m.vicinal"), tracks([8, 9])[0]
    assert "movement without position" in chosen(model)
    table.loc[400:420, ["x", "y"]] = np.nan
    stream = model.stream()
    found = [each for at in range(0, len(table), 37) for each in stream.push(table[at : at + 37])]
    assert [*found, *stream.flush()] == model.predict(table).tolist()
