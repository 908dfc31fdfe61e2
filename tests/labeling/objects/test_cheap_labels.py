"""Objects and their kinds from strokes and points."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import center_of_mass, distance_transform_edt, gaussian_filter
from skimage.measure import label
from skimage.segmentation import find_boundaries

from vicinal import ObjectLabeler, load
from vicinal.lattice import numbering
from vicinal.metrics import ObjectScores


def field(seed, share=0.5, shape=(128, 128), tries=70, radius=7):
    """Return two stains of balls, some touching, their numbers, and whether each is positive."""
    rng, points, centers = np.random.default_rng(seed), np.moveaxis(np.indices(shape), 0, -1), []
    for center in rng.uniform(0, shape, (tries, len(shape))):
        if all(np.linalg.norm(center - other) > 1.7 * radius for other in centers):
            centers.append(center)
    distances = [np.linalg.norm(points - center, axis=-1) for center in centers]
    mask = np.argmin([np.full(shape, radius), *distances], axis=0)
    is_positive = np.append(False, rng.random(len(centers)) < share)
    stains = [400.0 * (mask > 0), 40 * (mask > 0) + 400.0 * is_positive[mask]]
    image = np.stack([100 + gaussian_filter(each, 0.8) for each in stains], axis=-1)
    return image + rng.normal(0, 20, image.shape), mask, is_positive


def strokes_on(mask, is_positive=None, count=4):
    """Rows on the background as 1, and a dab on a few objects as 2, or 3 if they are positive."""
    strokes = np.zeros(mask.shape, np.uint8)
    strokes[..., 10::25, :] = (distance_transform_edt(mask == 0) > 1.5)[..., 10::25, :]
    kinds = 2 + (np.zeros(mask.max() + 1, int) if is_positive is None else is_positive)
    for kind in set(kinds):
        for number in 1 + np.flatnonzero(kinds[1:] == kind)[:count]:
            strokes[distance_transform_edt(mask == number) > 4] = kind
    return strokes


def points_on(mask, is_positive):
    places = np.array(center_of_mass(mask > 0, mask, range(1, mask.max() + 1)))
    table = pd.DataFrame(places, columns=list("zyx")[-mask.ndim :])
    return table.assign(label=np.where(is_positive[1:], "positive", "negative"))


@pytest.fixture(scope="module")
def painted():
    fields = [field(0), field(1)]
    strokes = [strokes_on(mask, kinds) for _, mask, kinds in fields]
    model = ObjectLabeler(background=1)
    return model.fit([each[0] for each in fields], strokes, kinds={2: "negative", 3: "positive"})


@pytest.fixture(scope="module")
def clicked():
    fields = [field(seed) for seed in range(3)]
    return ObjectLabeler().fit([f[0] for f in fields], [points_on(*f[1:]) for f in fields])


def test_strokes_teach_the_size_cut_clumps_and_drop_specks(painted):
    image, mask, _ = field(5)
    y, x = np.unravel_index(distance_transform_edt(mask == 0)[3:-3, 3:-3].argmax(), (122, 122))
    image[y + 3 : y + 5, x + 3 : x + 5, 0] += 400
    found = painted.predict(image)
    assert painted.radius_ == pytest.approx(7, rel=0.15) and painted.cv_score_ is None
    assert ObjectScores().add(mask, label(mask > 0)).score() < 0.8
    assert ObjectScores().add(mask, found).score() > 0.9 and not found[y + 3, x + 3]


@pytest.mark.parametrize("gain", [0.7, 1, 1.5])
@pytest.mark.parametrize("share", [0, 0.3, 1])
def test_the_share_of_a_kind_holds_in_any_well_and_at_another_exposure(painted, share, gain):
    image, _, is_positive = field(6, share)
    table = painted.measure(gain * image)
    assert (table["class"] == "positive").mean() == pytest.approx(is_positive[1:].mean(), abs=0.05)
    assert table["probability"].between(0.5, 1).all()


def test_a_bright_marker_doesnt_cut_the_objects_that_lack_it():
    image, mask, is_positive = field(0)
    image[..., 1] -= 40 * (mask > 0)
    model = ObjectLabeler(background=1).fit(image, strokes_on(mask, is_positive))
    image, mask, _ = field(1, share=0)
    image[..., 1] -= 40 * (mask > 0)
    assert model.score(image, mask) > 0.9


def test_kinds_hold_in_a_crowded_well_and_on_a_higher_background(painted):
    for share in 0, 1:
        table = painted.measure(field(3, share, tries=3000)[0] + np.array([0, 150]))
        assert (table["class"] == "positive").mean() == pytest.approx(share, abs=0.03)


def test_a_value_without_a_name_stays_a_kind():
    image, mask, kinds = field(0)
    model = ObjectLabeler(background=1).fit(image, strokes_on(mask, kinds), kinds={3: "positive"})
    assert model.kinds_ == ["2", "positive"]


@pytest.mark.parametrize("tries", [1, 3])
def test_a_label_image_with_few_objects_is_not_taken_for_strokes(tries):
    (image, mask, kinds), (other, numbers, _) = field(0), field(1, tries=tries)
    model = ObjectLabeler(background=1).fit([image, other], [strokes_on(mask, kinds), numbers])
    assert model._kinds.counts == (4, 4) and model.score(*field(2)[:2]) > 0.9


def test_kinds_that_the_model_doesnt_know_are_not_scored(clicked):
    image, mask, kinds = field(8)
    with pytest.warns(UserWarning, match="kinds aren't scored"):
        assert clicked.score(image, points_on(mask, kinds).assign(label=2 + kinds[1:])) > 0.9


def test_an_empty_well_has_no_rows(painted, clicked):
    for model in painted, clicked:
        table = model.measure([field(2)[0], field(3, tries=0)[0]])
        assert set(table["image"]) == {0}


def test_kinds_are_the_same_block_by_block_and_after_saving(painted, tmp_path, monkeypatch):
    image = field(7)[0]
    whole = painted.measure(image).sort_values(["y", "x"])
    painted.save(tmp_path / "m")
    monkeypatch.setattr(numbering, "BLOCK", 2**12)
    in_blocks = load(tmp_path / "m").measure(image).sort_values(["y", "x"])
    assert list(in_blocks["class"]) == list(whole["class"])
    np.testing.assert_allclose(in_blocks["probability"], whole["probability"], atol=0.02)


def test_a_coarser_image_keeps_its_kinds():
    image, mask, kinds = field(0)
    model = ObjectLabeler(background=1).fit(image, strokes_on(mask, kinds), spacing=(2, 2))
    image, _, kinds = field(4, 0.3)
    table = model.measure(image[::2, ::2], spacing=(4, 4))
    assert (table["class"] == "3").sum() == pytest.approx(kinds.sum(), abs=1)


def test_a_closed_outline_counts_as_filled():
    image, mask, _ = field(0)
    inner = np.setdiff1d(mask, np.concatenate([mask[[0, -1]], mask.T[[0, -1]]]))[:3]
    lone = mask * np.isin(mask, inner)
    ground = (strokes_on(mask) == 1).astype(np.uint8)
    drawn, filled = ground + 2 * find_boundaries(lone, 2, "inner"), ground + 2 * (lone > 0)
    found = [ObjectLabeler(background=1).fit(image, y).predict(image) for y in (drawn, filled)]
    np.testing.assert_array_equal(*found)


def test_a_corrected_label_image_teaches_what_the_strokes_missed():
    def with_debris(seed):
        image, mask, is_positive = field(seed)
        return image, mask * ~is_positive[mask]

    image, mask, _ = field(0, share=0)
    alone = ObjectLabeler(background=1, allow_unfamiliar=True).fit(image, strokes_on(mask))
    other, corrected = with_debris(1)
    helped = ObjectLabeler(background=1).fit([image, other], [strokes_on(mask), corrected])
    with pytest.warns(UserWarning, match="unlike"):
        before = alone.score(*with_debris(2))
    assert helped.score(*with_debris(2)) > before + 0.15 and not helped.kinds_


def test_label_images_alone_are_masks_even_with_a_background():
    image, mask, _ = field(0)
    models = (ObjectLabeler(stages=1, background=each).fit(image, mask) for each in (None, 1))
    np.testing.assert_array_equal(*(model.predict(image) for model in models))


def test_strokes_with_a_value_each_are_no_kinds():
    image, mask, _ = field(0)
    strokes = strokes_on(mask, count=8)
    strokes = np.where(strokes == 2, label(strokes == 2) + 1, strokes)
    model = ObjectLabeler(background=1).fit(image, strokes)
    assert not model.kinds_ and model.score(*field(1)[:2]) > 0.85


@pytest.mark.parametrize(
    ("settings", "change", "cause"),
    [
        ({}, lambda s: s, "seems to hold strokes.*--background 1"),
        ({"ignore_label": 0}, lambda s: s, "--background 1"),
        ({"background": 5}, lambda s: s, "no stroke has the background's value, 5"),
        ({"background": 1}, lambda s: s == 1, "no object"),
        ({"background": 0}, lambda s: s, "background must be"),
        ({"background": 1}, lambda s: s / 2, "value 0.5"),
    ],
)
def test_strokes_that_cant_be_read_are_refused(settings, change, cause):
    image, mask, _ = field(0)
    with pytest.raises(ValueError, match=cause):
        ObjectLabeler(**settings).fit(image, change(strokes_on(mask)))


def test_points_give_places_and_kinds_but_no_sizes(clicked):
    image, mask, is_positive = field(8)
    truth, table = points_on(mask, is_positive), clicked.measure(image)
    assert list(table) == ["object", "class", "probability", "x", "y", "mean_1", "mean_2"]
    apart = np.hypot(*(truth[["x", "y"]].values[:, None] - table[["x", "y"]].values).T).T
    is_right = (apart < 4) & (truth["label"].to_numpy()[:, None] == table["class"].to_numpy())
    naive = 2 * is_right.any(axis=1).sum() / (len(truth) + len(table))
    assert clicked.score(image, truth, within=4) == pytest.approx(naive) and naive > 0.9
    swapped = truth.assign(label=np.where(is_positive[1:], "negative", "positive"))
    assert clicked.score(image, swapped) < 0.1
    assert clicked.cv_score_ == pytest.approx(naive, abs=0.1)


def test_outlines_and_points_are_scored_against_each_other(painted, clicked):
    image, mask, is_positive = field(8)
    points = points_on(mask, is_positive)
    assert clicked.score(image, mask) > 0.9 and painted.score(image, points) > 0.9
    assert painted.score(image, points[::2]) == pytest.approx(2 / 3, abs=0.06)


def test_points_and_strokes_in_a_volume():
    make = {"shape": (20, 48, 48), "tries": 40, "radius": 6}
    (image, mask, kinds), (new, truth, _) = field(0, **make), field(1, **make)
    assert ObjectLabeler(stages=1).fit(image, points_on(mask, kinds)).score(new, truth) > 0.8
    assert ObjectLabeler(background=1).fit(image, strokes_on(mask, kinds)).score(new, truth) > 0.8


def test_the_kinds_of_masks_are_learned():
    image, mask, is_positive = field(0)
    names = {number: ["no", "yes"][int(each)] for number, each in enumerate(is_positive)}
    model = ObjectLabeler(stages=1).fit(image, mask, kinds=names)
    image, _, is_positive = field(1, 0.2)
    assert (model.measure(image)["class"] == "yes").sum() == pytest.approx(is_positive.sum(), abs=1)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda t: t.assign(x=t.x * 3), "lie outside"),
        (lambda t: t.drop(columns="y"), "need the column y"),
        (lambda t: t[:0], "no point"),
    ],
)
def test_points_that_cant_be_placed_are_refused(change, cause):
    image, mask, kinds = field(0)
    with pytest.raises(ValueError, match=cause):
        ObjectLabeler().fit(image, change(points_on(mask, kinds)))
