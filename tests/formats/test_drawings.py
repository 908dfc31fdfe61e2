import json
import shutil

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from vicinal.errors import InputError
from vicinal.formats.drawings.figures import filled
from vicinal.workflows.pixels.labeled_images import open_labeled

SQUARE = [[2, 2], [12, 2], [12, 12], [2, 12], [2, 2]]
HOLE = [[5, 5], [8, 5], [8, 8], [5, 8], [5, 5]]


def masks(images, labels, **options):
    """Return each image's mask with -1 for unlabeled, and the labels."""
    labels = open_labeled(images, labels, None, legend={}, **options).labels
    return [np.ma.filled(each.read()[...].astype(int), -1) for each in labels.masks], labels


def feature(kind, coordinates, name):
    properties = {"objectType": "annotation", "classification": {"name": name, "color": [9, 8, 7]}}
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


@pytest.fixture
def image(tmp_path):
    Image.new("L", (30, 20)).save(tmp_path / "a.png")
    return tmp_path / "a.png"


def from_qupath(image, *features):
    path = image.with_suffix(".geojson")
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.mark.parametrize("seed", range(10))
def test_a_polygon_covers_the_centers_that_shapely_finds_in_it(seed):
    shapely, rng = pytest.importorskip("shapely"), np.random.default_rng(seed)
    angles = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    rays = np.c_[np.cos(angles), np.sin(angles)]
    shell, hole = (20 + rays * rng.uniform(*radii, (12, 1)) for radii in ((9, 19), (2, 7)))
    y, x = np.indices((40, 40)) + 0.5
    expected = shapely.contains_xy(shapely.Polygon(shell, [hole]), x, y)
    figure = filled([shell, hole])
    np.testing.assert_array_equal(figure.covers(slice(0, 40), slice(0, 40)), expected)
    np.testing.assert_array_equal(figure.covers(slice(7, 22), slice(19, 33)), expected[7:22, 19:33])


def test_qupath_has_holes_strokes_names_and_a_choice_for_the_rest(image):
    line = feature("LineString", [[15.5, 3.5], [25.5, 3.5]], "Stroma")
    path = from_qupath(image, feature("Polygon", [SQUARE, HOLE], "Tumor"), line)
    expected = np.full((20, 30), -1)
    expected[2:12, 2:12], expected[5:8, 5:8], expected[3, 15:26] = 2, -1, 1
    (mask,), labels = masks(image, path)
    np.testing.assert_array_equal(mask, expected)
    assert labels.legend["names"] == {1: "Stroma", 2: "Tumor"}
    assert "taken as unlabeled" in labels.notes[0]
    (mask,), labels = masks(image, path, unannotated="background")
    np.testing.assert_array_equal(mask, expected.clip(0))
    assert "taken as background" in labels.notes[0]


def test_a_shape_outside_and_a_missing_image_are_named(vicinal, image, tmp_path):
    far = feature("Polygon", [(np.array(SQUARE) + 100).tolist()], "Tumor")
    shutil.copy(
        from_qupath(image, feature("Polygon", [SQUARE], "Tumor"), far), tmp_path / "b.geojson"
    )
    with pytest.warns(UserWarning) as notes:
        masks(tmp_path, tmp_path)
    said = "\n".join(str(each.message) for each in notes)
    assert "a.png: object 2 (Tumor)" in said
    assert f"isn't in {tmp_path}: b.geojson" in said
    message = vicinal.refuses("fit", "pixels", image, from_qupath(image, far), "-o", tmp_path / "m")
    assert "No shape of" in message


def test_fijis_rois_are_objects_on_their_slices(tmp_path):
    roifile = pytest.importorskip("roifile")
    stack = np.zeros((3, 20, 30), np.uint8)
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, metadata={"axes": "ZYX"})
    rois = [
        roifile.ImagejRoi.frompoints(np.add(SQUARE[:4], (shift, 0)), name=name, z=1)
        for shift, name in ((0, "0002-0007-0007"), (10, "0002-0007-0017"))
    ]
    roifile.roiwrite(tmp_path / "RoiSet.zip", rois)
    (mask,), _ = masks(tmp_path / "a.tif", tmp_path / "RoiSet.zip", numbered=True)
    expected = np.full(stack.shape, -1)
    expected[1], expected[1, 2:12, 2:12], expected[1, 2:12, 12:22] = 0, 1, 2
    np.testing.assert_array_equal(mask, expected)


@pytest.mark.parametrize("content", [b"{", b"[1]", b'{"shapes": 3, "imagePath": "a.png"}', b""])
def test_other_json_is_refused_by_name(image, content):
    (path := image.with_suffix(".json")).write_bytes(content)
    with pytest.raises(InputError, match=r"a\.json"):
        masks(image, path)


def test_labelme_is_drawn_as_it_draws_its_own_masks(shared_data):
    folder = shared_data / "formats/labelme"
    drawn, labels = masks(folder, folder)
    number = {name: value for value, name in labels.legend["names"].items()} | {"__ignore__": -1}
    for mask, path in zip(drawn, sorted(folder.glob("*.json")), strict=True):
        canvas = Image.new("I", mask.shape[::-1])
        for shape in json.loads(path.read_text())["shapes"]:
            value = number[shape["label"]]
            ImageDraw.Draw(canvas).polygon(list(map(tuple, shape["points"])), value, value)
        np.testing.assert_array_equal(mask, canvas)


def test_coco_has_the_pixels_of_its_own_library(shared_data):
    path = shared_data / "formats/labelme_as_coco.json"
    coco = pytest.importorskip("pycocotools.coco").COCO(path)
    drawn, _ = masks(shared_data / "formats/labelme", path, numbered=True)
    for mask, key in zip(drawn, coco.imgs, strict=True):
        each = [coco.annToMask(entry) for entry in coco.imgToAnns[key]]
        np.testing.assert_array_equal(mask > 0, np.any(each, axis=0))
        assert len(np.unique(mask)) == len(each) + 1


@pytest.mark.slow
def test_an_ilastik_project_trains_also_after_its_images_moved(vicinal, shared_data, tmp_path):
    h5py, folder = pytest.importorskip("h5py"), shared_data / "formats/ilastik"
    project = shutil.copy(folder / "pixel_class_2d_cells_apoptotic.ilp", tmp_path)
    assert "--images" in vicinal.refuses("fit", "pixels", project, "-o", tmp_path / "m")
    vicinal.succeeds("fit", "pixels", project, "--images", folder, "-o", tmp_path / "m")
    with h5py.File(project) as file:
        blocks = file["PixelClassification/LabelSets/labels000"].values()
        counts = np.bincount(np.concatenate([block[()].ravel() for block in blocks]))
    assert vicinal.reports("info", tmp_path / "m")["class_counts"] == counts[1:].tolist()
