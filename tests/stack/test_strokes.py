"""A model that learned from a few strokes or polygons is right on another day, too."""

import numpy as np
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter

from vicinal import PixelLabeler, load, measure
from vicinal.features import BandRatios, LocalContrast
from vicinal.metrics import mean_iou

pytestmark = pytest.mark.xdist_group("strokes")
ROWS, COLUMNS = np.indices((128, 128))


def well(cells, seed=7):
    """Round nuclei of uneven brightness, and their mask."""
    rng = np.random.default_rng(seed)
    elsewhere = np.ones((128, 128), bool)
    elsewhere.flat[rng.integers(elsewhere.size, size=cells)] = False
    mask = distance_transform_edt(elsewhere) < 6.5 if cells else ~elsewhere
    uneven = 1 + 3 * gaussian_filter(rng.normal(size=mask.shape), 8)
    return rng.normal(100 + gaussian_filter(500 * mask * uneven, 1.2), 12), mask


def painted(mask):
    """Strokes that keep away from the edges, as people's do."""
    is_deep = (distance_transform_edt(mask) > 2) | (distance_transform_edt(~mask) > 3)
    return (mask + 1) * is_deep * (ROWS % 16 == 3)


def fitted(image, strokes):
    return PixelLabeler(ignore_label=0).fit(image, strokes)


@pytest.fixture(scope="module")
def nuclei():
    image, mask = well(12, 0)
    return fitted(image, painted(mask))


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("gain", "offset"), [(1, 0), (0.4, 0), (2.5, 0), (1, 300), (0.5, 200)])
def test_another_exposure_or_background_gives_the_same_nuclei(nuclei, gain, offset):
    image, mask = well(12)
    assert mean_iou(mask, nuclei.predict(image * gain + offset) == 2) > 0.93
    assert (nuclei.predict(well(0)[0] * gain + offset) == 1).all()


@pytest.mark.parametrize("cells", [1, 100, 300, 9000])
def test_sparse_crowded_and_full_wells_stay_right(nuclei, cells):
    image, mask = well(cells)
    assert ((nuclei.predict(image) == 2) != mask).mean() < 0.05


def test_a_blank_tile_is_labeled_with_a_warning_but_a_dead_camera_is_refused():
    image, mask = well(12, 0)
    model = fitted(image + 5000, painted(mask))
    with pytest.warns(UserWarning, match="100% unlike"):
        assert (model.predict(0 * image) == 1).all()
    with pytest.raises(ValueError, match="unlike the training data"):
        model.predict(0 * image + 3)


def test_a_saved_model_gives_the_same_probabilities(nuclei, tmp_path):
    nuclei.save(tmp_path / "m")
    image = well(12)[0] * 2.5
    expected = nuclei.predict_proba(image)
    np.testing.assert_array_equal(load(tmp_path / "m").predict_proba(image), expected)


def stained(seed, is_treated=False):
    """DNA, and a marker that moves from the cytoplasm into the nucleus under treatment."""
    dna, mask = well(12, seed)
    is_cytoplasm = ~mask & (distance_transform_edt(~mask) < 5)
    marker = 1500 * mask + 300 * is_cytoplasm if is_treated else 300 * mask + 900 * is_cytoplasm
    return np.dstack([dna, np.random.default_rng(seed).normal(marker + 100, 20)]), mask


@pytest.mark.filterwarnings("ignore:.*unfamiliar")
def test_each_stain_may_change_by_itself_and_one_that_is_not_needed_may_move():
    image, mask = stained(0)
    model = fitted(image, painted(mask))
    image, mask = stained(7)
    for changed in image * [0.4, 2.5], image * [2.5, 0.4], image + np.array([300, 0]):
        assert mean_iou(mask, model.predict(changed) == 2) > 0.9
    assert mean_iou(mask, model.predict(stained(7, is_treated=True)[0]) == 2) > 0.9


def pairs(seed):
    """Nine pairs of touching nuclei that fade toward their rims, and the gaps between them."""
    rng = np.random.default_rng(seed)
    image, mask, gaps = np.zeros((128, 128)), np.zeros((128, 128), bool), np.zeros((128, 128), bool)
    for row, column in np.mgrid[22:128:42, 22:128:42].reshape(2, -1).T + rng.integers(
        -2, 3, (9, 2)
    ):
        away = np.hypot(ROWS - row, np.abs(COLUMNS - column) - 7)
        image += rng.uniform(300, 700) * (away < 8) * (1 - away**2 / 150)
        mask |= away < 8
        gaps |= (np.abs(COLUMNS - column) <= 1) & (np.abs(ROWS - row) < 5)
    return rng.normal(100 + gaussian_filter(image, 1), 10), mask, gaps


def test_strokes_in_gaps_part_the_nuclei_and_do_not_shrink_them():
    image, mask, gaps = pairs(0)
    strokes = np.where(
        mask, 2 * (distance_transform_edt(mask) > 4) * (ROWS % 3 == 0), painted(mask)
    )
    other, mask, other_gaps = pairs(1)
    before = fitted(image, strokes * ~gaps).predict(other) == 2
    after = fitted(image, np.where(gaps, 1, strokes)).predict(other) == 2
    assert len(measure(before, classes=1)) == 9
    assert len(measure(after, classes=1)) == 18
    far = distance_transform_edt(~other_gaps) > 3
    assert after[far].sum() > 0.93 * before[far].sum()


def test_strokes_on_a_faint_thin_part_are_learned():
    def neuron(seed):
        mask = well(5, seed)[1]
        lines = (np.abs((ROWS + COLUMNS // 2 + 11 * seed) % 50 - 25) < 1.5) & ~mask
        light = 100 + gaussian_filter(500.0 * mask + 150 * lines, 0.8)
        return np.random.default_rng(seed).normal(light, 12), mask, lines

    image, mask, lines = neuron(0)
    strokes = (distance_transform_edt(mask) > 2) * (ROWS % 3 == 0) * 2
    strokes += (distance_transform_edt(~(mask | lines)) > 4) * (ROWS % 16 == 3)
    corrected = np.where(lines & (np.abs(COLUMNS - 60) < 4), 2, strokes)
    other, _, lines = neuron(1)
    assert (fitted(image, strokes).predict(other)[lines] == 2).mean() < 0.3
    assert (fitted(image, corrected).predict(other)[lines] == 2).mean() > 0.7


@pytest.fixture(scope="module")
def land():
    """Forest, fields, ponds and a road. The ponds' polygons hold some of the shore."""
    truth = np.where(COLUMNS > 80, 2, 1)
    strokes = np.zeros_like(truth)
    for row in 20, 50, 80:
        truth[np.hypot(ROWS - row, COLUMNS - 20) < 3.6] = 3
        for label, column in (3, 20), (1, 55), (2, 105):
            strokes[row - 3 : row + 4, column - 3 : column + 4] = label
    truth[100:120, 20:24] = 3
    truth[:, 68:70] = 2
    spectra = np.array([(0, 0, 0, 0), (60, 50, 40, 90), (90, 85, 95, 70), (60, 45, 35, 15)])
    image = np.random.default_rng(0).normal(spectra[truth], np.array([0, 4, 7, 2])[truth, None])
    return image, truth, fitted(image, strokes)


@pytest.mark.parametrize("gain", [1, 0.85, 1.15])
def test_a_map_keeps_its_areas_and_its_road_on_a_darker_or_brighter_date(land, gain):
    image, truth, model = land
    found = model.predict(image * gain)
    np.testing.assert_allclose(np.bincount(found.ravel()), np.bincount(truth.ravel()), rtol=0.15)
    assert (found[:, 68:70] == 2).mean() > 0.9


def test_the_score_counts_the_smoothing():
    rng = np.random.default_rng(0)
    truth = 1 + (COLUMNS > 64)
    spectra = np.array([(0, 0, 0), (60, 50, 40), (60, 54, 36)])
    image = rng.normal(spectra[truth], 3)
    strokes = truth * (ROWS % 32 < 6) * (np.abs(COLUMNS % 32 - 16) < 4)
    scores = []
    for stages in "auto", 1:
        model = PixelLabeler(ignore_label=0, stages=stages).fit(image, strokes)
        scores.append(model.stage_scores_[0])
        assert scores[-1] == pytest.approx(
            model.score(rng.normal(spectra[truth], 3), truth), abs=0.06
        )
    assert scores[0] > scores[1] + 0.12


def test_relative_features_ignore_the_exposure():
    image = np.dstack([well(12, seed)[0] for seed in range(3)]) / 1500
    for features, offset in (LocalContrast(), 0.3), (BandRatios(), 0):
        changed = features.transform(2.5 * image + offset)
        np.testing.assert_allclose(changed, features.transform(image), atol=0.05)
        assert changed.std() > 0.1
