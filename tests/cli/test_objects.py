import numpy as np
import pytest
import tifffile
from PIL import Image
from scipy.ndimage import gaussian_filter
from skimage.measure import label

from vicinal import load
from vicinal.labeling.objects.scoring import ObjectScorer
from vicinal.lattice import geometry, numbering, workspace
from vicinal.metrics import ObjectScores

QUICK = [
    f"--set={each}"
    for each in ("stages=1", "max_samples=4000", "features=FilterBank((1, 2), displaced=False)")
]


def balls(seed, shape=(64, 64), tries=30):
    """Return an image of balls, some of which touch, and their numbers."""
    rng, points, centers = np.random.default_rng(seed), np.moveaxis(np.indices(shape), 0, -1), []
    for center in rng.uniform(0, shape, (tries, len(shape))):
        if all(np.linalg.norm(center - other) > 10 for other in centers):
            centers.append(center)
    distances = [np.linalg.norm(points - center, axis=-1) for center in centers]
    mask = np.argmin([np.full(shape, 6), *distances], axis=0)
    image = gaussian_filter(50.0 + 120 * (mask > 0), 0.8) + rng.normal(0, 8, shape)
    return image.astype(np.uint8), mask.astype(np.uint16)


def write_set(folder, pairs):
    for index, pair in enumerate(pairs):
        for name, array in zip(("images", "masks"), pair, strict=True):
            (folder / name).mkdir(parents=True, exist_ok=True)
            Image.fromarray(array).save(folder / name / f"{index}.png")
    return folder / "images", folder / "masks"


@pytest.fixture(scope="module")
def fitted(vicinal, tmp_path_factory):
    folder = tmp_path_factory.mktemp("objects")
    files = write_set(folder, map(balls, range(3)))
    return folder / "m", vicinal.succeeds("fit", "objects", *files, "-o", folder / "m", *QUICK)


def test_fit_and_info_tell_the_count_the_size_and_the_score(vicinal, fitted):
    path, said = fitted
    n_objects = sum(label(balls(seed)[1]).max() for seed in range(3))
    assert f"learned from {n_objects} objects, typically 1" in said
    assert f"It scores {load(path).cv_score_:.3f}" in said
    assert vicinal.reports("info", path)["n_objects"] == n_objects
    assert "Finds objects." in vicinal.succeeds("info", path)


def test_a_folder_is_numbered_in_16_bits_without_a_palette(vicinal, fitted, tmp_path):
    pairs = [balls(7), balls(8, tries=0)]
    images, _ = write_set(tmp_path, pairs)
    vicinal.succeeds("predict", fitted[0], images, "-o", tmp_path / "out")
    for index, (image, mask) in enumerate(pairs):
        found = np.array(Image.open(tmp_path / "out" / f"{index}.png"))
        np.testing.assert_array_equal(found, load(fitted[0]).predict(image), strict=True)
        assert ObjectScores().add(mask, found).score() > 0.8


def test_a_tiff_shows_all_numbers_and_probabilities_name_the_zones(vicinal, fitted, tmp_path):
    np.save(tmp_path / "a.npy", balls(7)[0])
    outputs = "-o", tmp_path / "o.tif", "--probabilities", tmp_path / "p.tif"
    vicinal.succeeds("predict", fitted[0], tmp_path / "a.npy", *outputs)
    with tifffile.TiffFile(tmp_path / "o.tif") as file:
        assert file.imagej_metadata["max"] == file.asarray().max() > 10
        assert file.pages[0].colormap is None
    with tifffile.TiffFile(tmp_path / "p.tif") as file:
        assert file.imagej_metadata["Labels"] == ["background", "contact", "edge", "core"]


def test_more_objects_than_16_bits_hold(vicinal, fitted, tmp_path, monkeypatch):
    def one_a_pixel(self, window):
        return np.arange(1, 260**2 + 1).reshape(1, 260, 260)

    monkeypatch.setattr("vicinal.labeling.objects.predictor.ObjectCutter.objects", one_a_pixel)
    np.save(tmp_path / "a.npy", balls(7, (260, 260))[0])
    command = "predict", fitted[0], tmp_path / "a.npy", "-o"
    message = vicinal.refuses(*command, tmp_path / "o.png")
    assert "up to 65,535 objects" in message
    assert "has 67,600. Predict that file to a .tif name." in message
    vicinal.succeeds(*command, tmp_path / "o.tif")
    assert len(np.unique(tifffile.imread(tmp_path / "o.tif"))) == 260**2


def test_evaluate_agrees_with_the_model_and_reports(vicinal, fitted, tmp_path):
    pairs = [balls(7, tries=300), balls(8), balls(9, tries=0)]
    pairs[1][1][pairs[1][1] == 3] = 0  # so that one is invented
    files, page = write_set(tmp_path, pairs), tmp_path / "r.html"
    scores, expected = vicinal.reports("evaluate", fitted[0], *files), ObjectScores()
    for image, mask in pairs:
        expected.add(mask, load(fitted[0]).predict(image))
    wanted = expected.score(), expected.mean_score(), expected.count_error()
    assert tuple(scores["scores"].values()) == wanted
    assert scores["by_iou"]["0.5"]["invented"] == expected.outcomes()[1] > 0
    assert [(row["true"], row["predicted"]) for row in scores["by_image"]] == expected.counts
    said = vicinal.succeeds("evaluate", fitted[0], *files, "--report", page)
    assert f"Score {wanted[0]:.4f} at IoU 0.5" in said
    assert page.read_text().count('alt="Prediction"') == 3


@pytest.mark.parametrize("style", ["colors", "transparent", "binary"])
@pytest.mark.filterwarnings("ignore:.*each connected piece")
def test_masks_as_other_tools_save_them(vicinal, fitted, tmp_path, style):
    image, mask = balls(7)
    colors = np.random.default_rng(0).integers(1, 256, (mask.max() + 1, 4), np.uint8)
    colors[:, 3], colors[0] = 255, (0, 0, 0, 255) if style == "colors" else (255, 255, 255, 0)
    saved, plain = colors[mask], mask
    if style == "binary":
        saved, plain = np.uint8(255) * (mask > 0), label(mask > 0).astype(np.uint16)
    first, second = (
        vicinal.reports("evaluate", fitted[0], *write_set(tmp_path / name, [(image, each)]))
        for name, each in (("a", saved), ("b", plain))
    )
    assert first == second


@pytest.mark.parametrize("ignored", ["255", "#ffffff"])
def test_an_ignored_region_is_neither_learned_nor_scored(vicinal, tmp_path, ignored):
    pairs = [(image, mask.astype(np.uint8)) for image, mask in map(balls, range(2))]
    for _, mask in pairs:
        mask[:, 40:] = 255
    files = write_set(tmp_path, pairs)
    options = "--ignore-label", ignored, *QUICK
    vicinal.succeeds("fit", "objects", *files, "-o", tmp_path / "m", *options)
    assert sum(vicinal.reports("info", tmp_path / "m")["class_counts"]) == 2 * 64 * 40
    scores = vicinal.reports("evaluate", tmp_path / "m", *files)
    assert scores["true_objects"] == sum(len(np.unique(mask)) - 2 for _, mask in pairs)
    assert scores["score"] > 0.7


@pytest.mark.parametrize("shape", [(110, 120), pytest.param((26, 40, 40), marks=pytest.mark.slow)])
def test_tiles_on_disk_give_the_whole_images_objects(vicinal, fitted, tmp_path, monkeypatch, shape):
    image, mask = balls(5, shape, 100)
    files, model = (tmp_path / "a.npy", tmp_path / "b.npy"), fitted[0]
    np.save(files[0], image)
    np.save(files[1], mask)
    if len(shape) == 3:
        model = tmp_path / "m"
        vicinal.succeeds("fit", "objects", *files, "-o", model, *QUICK)
    whole, scores = load(model).predict(image), vicinal.reports("evaluate", model, *files)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", image.size // 6)
    monkeypatch.setattr(numbering, "BLOCK", image.size // 4)
    monkeypatch.setattr(workspace, "MEMORY", 0)
    vicinal.succeeds("predict", model, files[0], "-o", tmp_path / "o.tif", "--memory", "360MB")
    tiled = tifffile.imread(tmp_path / "o.tif")
    pairs = np.unique(np.stack([whole.ravel(), tiled.ravel()]), axis=1)
    assert pairs.shape[1] == whole.max() + 1 == tiled.max() + 1 > 10
    assert vicinal.reports("evaluate", model, *files, "--memory", "360MB") == scores


def test_compare_runs_every_rival_also_on_dark_objects(vicinal, tmp_path):
    pairs = [(255 - image, mask) for image, mask in map(balls, range(4))]
    options = "--folds", 2, "--report", tmp_path / "r.html", *QUICK
    result = vicinal.reports("compare", "objects", *write_set(tmp_path, pairs), *options)
    assert (len(result["methods"]), result["skipped"]) == (4, {})
    assert min(method["score"] for method in result["methods"]) > 0.7
    assert "threshold + watershed" in (tmp_path / "r.html").read_text()


def test_options_of_pixels_are_refused(vicinal, fitted, tmp_path):
    message = vicinal.refuses("predict", fitted[0], "a.png", "-o", tmp_path, "--graph-cut", 1)
    assert message.endswith("finds objects. Leave out --graph-cut.\n")


def test_an_empty_well_is_not_shown_as_the_best_image(fitted):
    model, full = load(fitted[0]), balls(5)[0]
    images = [full, balls(6, tries=0)[0]]
    masks = [model.predict(each) for each in images]
    found, _ = ObjectScorer.evaluate(model, images, masks, ["full", "empty"])
    assert found.by_image["score"].tolist() == [1, 1]
    assert [case.name for case in found.best] == ["full"]
