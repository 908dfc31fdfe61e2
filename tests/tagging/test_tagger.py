import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.metrics import f1_score
from sklearn.model_selection import cross_val_score

from vicinal import Tagger, load
from vicinal.conventions import set_conventions
from vicinal.labeling import summarize
from vicinal.tagging import Hierarchy, KroneckerFeatures


def animals(n, seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "grams": np.exp(rng.normal(7, 2, n)),
            "legs": rng.choice(["two", "four", "none"], n),
            "speed": rng.normal(size=n) / 1000,
        }
    )
    kinds = np.where(table.grams > 1000, "big", "small")
    tags = [
        ({f"{legs}/{kind}"} if legs != "none" else set()) | ({"fast"} if speed > 0 else set())
        for legs, kind, speed in zip(table.legs, kinds, table.speed, strict=True)
    ]
    return table, tags


def stripes(n, seed=0):
    rng, images, tags = np.random.default_rng(seed), [], []
    for upright, red in rng.integers(2, size=(n, 2)):
        rows, columns = np.indices(rng.integers(40, 70, 2))
        wave = 100 + 80 * np.sin((columns if upright else rows) + rng.uniform(0, 6))
        color = np.array([1, 0.3, 0.3] if red else [0.3, 0.3, 1])
        images.append((wave[..., None] * color + rng.uniform(0, 30, 3)).astype(np.uint8))
        tags.append(f"stripes/{'upright' if upright else 'flat'}" + "|red" * red)
    return images, tags


@pytest.fixture(scope="module")
def model():
    return Tagger().fit(*animals(400))


def test_a_masked_cell_is_missing_whatever_lies_under_it():
    X = np.random.default_rng(0).normal(size=(60, 2))
    model = Tagger(sigma=0.5, C=1).fit(X, [{"a"} if x > 0 else {"b"} for x in X[:, 0]])
    masked = np.ma.array([[9.0, 1.0]], mask=[[True, False]])
    np.testing.assert_array_equal(model.predict_proba(masked), model.predict_proba([[np.nan, 1]]))


def test_it_tags_a_table_of_any_units_and_categories(model):
    table, tags = animals(300, seed=1)
    truth, predicted = map(model.hierarchy_.indicator, (tags, model.predict(table)))
    assert model.score(table, tags) == pytest.approx(f1_score(truth, predicted, average="micro"))
    assert model.score(table, tags) > 0.95
    assert abs(model.cv_score_ - model.score(table, tags)) < 0.04
    assert set() in model.predict(table)
    assert not {"two", "four"} & set().union(*model.predict(table[table.grams > 5000]))


def test_probabilities_respect_the_tree_and_ignore_the_other_rows(model):
    table = animals(200, seed=2)[0]
    table.loc[:20, "grams"], table.loc[10:30, "legs"], table.loc[40, "speed"] = np.nan, "six", 1e30
    probabilities, parents = model.predict_proba(table), model.hierarchy_.parents
    assert ((probabilities >= 0) & (probabilities <= 1)).all()
    assert (probabilities <= probabilities[:, parents])[:, parents >= 0].all()
    one = table.iloc[[50], ::-1].assign(extra=1)
    np.testing.assert_allclose(model.predict_proba(one)[0], probabilities[50], atol=1e-9)


def test_random_tags_score_at_chance_out_of_fold():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 20)), rng.choice(list("abcd"), 300)
    assert Tagger().fit(X, y).cv_score_ < 0.42
    twice = np.tile(X, (2, 1)), np.tile(y, 2)
    assert Tagger().fit(*twice, np.tile(np.arange(300), 2)).cv_score_ < 0.42
    assert Tagger().fit(*twice).cv_score_ > 0.7


@pytest.mark.parametrize(
    "settings", [{}, {"preset": "paper"}, {"features": KroneckerFeatures("leading", size=8)}]
)
def test_images_of_mixed_sizes_through_a_file(settings, tmp_path):
    model, (images, tags) = Tagger(**settings).fit(*stripes(60)), stripes(20, seed=1)
    assert model.score(images, tags) > (0.7 if settings else 0.95)
    model.save(tmp_path / "m")
    for twin in load(tmp_path / "m"), pickle.loads(pickle.dumps(model)):
        np.testing.assert_array_equal(twin.predict_proba(images), model.predict_proba(images))
        assert summarize(twin) == summarize(model)


def test_a_given_hierarchy_resolves_names_and_is_saved(tmp_path):
    tree = Hierarchy.from_parents({"pet": None, "cat": "pet", "dog": "pet", "fish": "pet"})
    X = np.arange(40.0)[:, None]
    model = clone(Tagger(hierarchy=tree)).fit(X, ["cat"] * 20 + ["dog"] * 20)
    model.save(tmp_path / "m")
    model = load(tmp_path / "m")
    assert (model.hierarchy, model.predict([[3], [35]])) == (tree, [{"pet/cat"}, {"pet/dog"}])
    assert model.score([[3], [35]], ["cat", "bird"]) == pytest.approx(4 / 7)


def test_unlabeled_items_are_left_out_and_a_lone_tag_is_kept():
    table, tags = animals(100)
    tags[0] = {"unicorn"}
    model = Tagger().fit(table[:80], tags[:80])
    padded = Tagger().fit(table, tags[:80] + [None, np.nan] * 10)
    assert padded.predict(table) == model.predict(table)
    assert summarize(model)["rare"] == ["unicorn"]


def test_two_items_are_enough_to_run():
    assert len(Tagger().fit([[0.0], [1.0]], ["a", "b"]).predict([[0.2]])[0]) >= 1


def test_it_works_in_scikit_learns_cross_validation():
    assert cross_val_score(Tagger(sigma=0.5, C=1), *animals(300), cv=2).min() > 0.9


@pytest.mark.parametrize(
    ("settings", "y", "message"),
    [
        ({}, ["a", "b"], "3 items, but tags for 2"),
        ({}, ["a", "a", None], "all have the same tags"),
        ({}, np.eye(3), "set of tags for each item"),
        ({"kernel": "rbf"}, "abc", "kernel must be"),
        ({"degree": 2.5}, "abc", "degree must be"),
        ({"features": KroneckerFeatures()}, "abc", "X is a table"),
        ({"hierarchy": Hierarchy(["a"])}, list("abc"), "'b' is not in the hierarchy"),
    ],
)
def test_bad_input(settings, y, message):
    with pytest.raises(ValueError, match=message):
        Tagger(**settings).fit(np.eye(3), y)


def test_images_and_tables_are_not_confused(model):
    with pytest.raises(ValueError, match="fitted to a table"):
        model.predict(stripes(2)[0])


def test_hundreds_of_categories_count_and_identifiers_do_not(tmp_path):
    codes = np.arange(1200) % 300
    table = pd.DataFrame({"code": [f"c{c}" for c in codes], "id": [f"r{r}" for r in range(1200)]})
    tags = np.random.default_rng(0).choice(list("abc"), 300)[codes]
    Tagger(kernel="linear", C=1, preimage="nearest").fit(table, tags).save(tmp_path / "m.vicinal")
    model = load(tmp_path / "m.vicinal")
    assert model.score(table.assign(id="new"), tags) > 0.99
    assert model._items.rows(table, 1).shape[1] == 300 + 200


def test_a_missing_category_is_not_an_unseen_one():
    table, tags = pd.DataFrame({"code": ["a", "b", None] * 20}), ["x", "x", "gap"] * 20
    model = Tagger(sigma=0.5, C=1).fit(table, tags)
    missing, unseen = model.predict_proba(pd.DataFrame({"code": [None, "new"]}))[:, 0]
    assert missing > 0.9 > unseen + 0.1


def test_the_score_reads_tags_as_the_model_spells_them():
    X, numbers = np.arange(40.0)[:, None] % 2, np.arange(40) % 2 + 1
    model = Tagger(sigma=0.5, C=1).fit(X, numbers)
    assert model.score(X, numbers.astype(float)) == 1
    set_conventions(model, missing=("-999.25",))
    assert model.score(X, np.append(numbers[:-1], -999.25)) == 1


@pytest.mark.parametrize(
    ("tags", "hierarchy", "classes"),
    [
        ([1, 2, 1.0, "2.0"], None, ["1", "2"]),
        ([1.0, 2.0], Hierarchy(["1", "2"]), ["1", "2"]),
        ([1.0, 2.0], None, ["1.0", "2.0"]),
    ],
)
def test_the_tag_one_is_one_with_or_without_a_point(tags, hierarchy, classes):
    X = np.tile([[0.0], [1.0]], (20, 1))
    model = Tagger(hierarchy=hierarchy, sigma=0.5, C=1).fit(X, tags * (40 // len(tags)))
    assert model.classes_.tolist() == classes
    assert model.score(X, [1, 2] * 20) == model.score(X, ["1.0", "2.0"] * 20) == 1
