import gzip
import json
import shutil
import tracemalloc
from zipfile import ZipFile

import numpy as np
import pytest
import tifffile
from PIL import Image, ImageDraw

from vicinal.errors import InputError
from vicinal.io.annotations.labeled_images import open_labeled
from vicinal.io.annotations.opening import read_annotations
from vicinal.io.annotations.shapes import filled
from vicinal.io.annotations.vectors import read_polygons
from vicinal.io.images.files import ImageReader

SQUARE = [[2, 2], [12, 2], [12, 12], [2, 12], [2, 2]]
HOLE = [[5, 5], [8, 5], [8, 8], [5, 8], [5, 5]]


def masks(images, labels, **options):
    """Return each image's mask with -1 for unlabeled, and the labels."""
    labels = open_labeled(images, labels, ImageReader(), legend={}, **options).labels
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
    shape = filled([shell, hole])
    np.testing.assert_array_equal(shape.covers(slice(0, 40), slice(0, 40)), expected)
    np.testing.assert_array_equal(shape.covers(slice(7, 22), slice(19, 33)), expected[7:22, 19:33])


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


def square(x, y, side, name=None, kind="annotation"):
    shape = feature("Polygon", [[[x, y], [x + side, y], [x + side, y + side], [x, y + side]]], name)
    return shape | {"properties": {"objectType": kind, "classification": name and {"name": name}}}


@pytest.mark.parametrize(
    ("region", "kind", "numbered"),
    [
        *((None, kind, n) for kind in ("detection", "annotation") for n in (False, True)),
        ("Region*", "annotation", False),
        ("Tumor", "cell", True),
    ],
)
def test_around_a_region_with_cells_nothing_is_known(image, region, kind, numbered):
    cells = [square(x, 4, 2, kind=kind) for x in (1, 4, 7)]
    path = from_qupath(image, square(0, 0, 12, region), *cells)
    expected = np.full((20, 30), -1)
    expected[:12, :12] = 0
    expected[4:6, [1, 2, 4, 5, 7, 8]] = [1, 1, 2, 2, 3, 3] if numbered else 1
    np.testing.assert_array_equal(masks(image, path, numbered=numbered)[0][0], expected)
    (mask,), _ = masks(image, path, numbered=numbered, unannotated="background")
    np.testing.assert_array_equal(mask, expected.clip(0))


def test_a_shape_without_a_class_is_no_background_and_case_makes_no_class(image):
    shapes = square(0, 0, 4, "Tumor"), square(5, 0, 4, "tumor"), square(10, 0, 4)
    (mask,), _ = masks(image, from_qupath(image, *shapes))
    assert mask[0, [0, 5, 10, 15]].tolist() == [1, 1, -1, 0]


def test_objects_of_two_exports_about_one_image_stay_apart(image, tmp_path):
    from_qupath(image, square(0, 0, 4)).rename(tmp_path / "a.png.geojson")
    from_qupath(image, square(10, 0, 4))
    (mask,), _ = masks(tmp_path, tmp_path, numbered=True)
    assert np.bincount(mask.ravel())[1:].tolist() == [16, 16]


def test_a_few_numbered_outlines_are_no_classes(image):
    path = from_qupath(image, *(square(3 * n, 0, 2, f"cell {n}") for n in range(8)))
    with pytest.raises(InputError, match="fit objects"):
        masks(image, path)
    assert masks(image, path, many_classes=True)[0][0].max() == 8


@pytest.mark.parametrize("suffix", [".geojson", ".geojson.gz", ".zip", ".geojson.zip"])
@pytest.mark.parametrize("titles", [("left", "right"), ("scan.ome.tif #1", "scan.ome.tif #2")])
def test_qupaths_exports_find_their_series_and_may_be_compressed(tmp_path, suffix, titles):
    (exports := tmp_path / "exports").mkdir()
    with tifffile.TiffWriter(tmp_path / "scan.ome.tif", ome=True) as file:
        for name in "left", "right":
            file.write(np.zeros((20, 30), np.uint8), metadata={"axes": "YX", "Name": name})
    for side, title in enumerate(titles, 2):
        text = json.dumps([square(0, 0, side, "Tumor")]).encode()
        path = exports / f"scan.ome.tif - {title}{suffix}"
        path.write_bytes(gzip.compress(text) if suffix.endswith(".gz") else text)
        if suffix.endswith(".zip"):
            with ZipFile(path, "w") as archive:
                archive.writestr("scan.geojson", text)
    labeled = open_labeled(tmp_path / "scan.ome.tif", exports, ImageReader(), legend={})
    sums = [mask.read()[...].sum() for mask in labeled.labels.masks]
    assert dict(zip(sums, (f.path.name for f in labeled.frames), strict=True)) == {
        4: "left",
        9: "right",
    }
    path.write_bytes(path.read_bytes()[:-9])
    with pytest.raises(InputError, match="damaged"):
        masks(tmp_path / "scan.ome.tif", exports)


def from_coco(image, entries, **changes):
    document = {
        "images": [{"id": 1, "file_name": "a.png", "height": 20, "width": 30}],
        "categories": [{"id": 1, "name": "cell"}],
        "annotations": [{"image_id": 1, "category_id": 1, **each} for each in entries],
    }
    for key, entry in changes.items():
        document[key].append(document[key][0] | entry)
    (path := image.with_suffix(".json")).write_text(json.dumps(document))
    return path


def run_lengths(mask):
    encode = pytest.importorskip("pycocotools.mask").encode
    return {"size": mask.shape, "counts": encode(np.asfortranarray(mask, "u1"))["counts"].decode()}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"images": {"file_name": "b.png"}}, r"image id 1 to both a\.png and b\.png"),
        ({"images": {"id": 2}}, r"lists a\.png 2 times"),
        ({"categories": {"name": "dust"}}, "category id 1 to both cell and dust"),
    ],
)
def test_coco_that_repeats_itself_is_refused(image, changes, message):
    with pytest.raises(InputError, match=message):
        masks(image, from_coco(image, [{"segmentation": run_lengths(np.eye(20, 30))}], **changes))


@pytest.mark.parametrize("share", [0.01, 0.5, 0.99])
def test_cocos_run_lengths_are_read_exactly_and_must_be_whole(image, share):
    mask = np.random.default_rng(0).random((20, 30)) < share
    runs = run_lengths(mask)
    (read,), _ = masks(image, from_coco(image, [{"segmentation": runs}]))
    np.testing.assert_array_equal(read, mask)
    runs["counts"] = runs["counts"][:-3]
    with pytest.raises(InputError, match="don't add up"):
        masks(image, from_coco(image, [{"segmentation": runs}]))


def test_cvats_brush_masks_are_objects_and_true_crowds_are_not(image):
    brush = {"segmentation": run_lengths(np.pad(np.ones((4, 4)), ((16, 0), (26, 0)))), "iscrowd": 1}
    polygon = {"segmentation": [np.ravel(SQUARE).tolist()], "iscrowd": 0}
    for entries, value in (
        ([brush], 1),
        ([polygon, brush | {"attributes": {"occluded": False}}], 2),
        ([polygon, brush], -1),
    ):
        assert masks(image, from_coco(image, entries), numbered=True)[0][0][-1, -1] == value


def test_cocos_shapes_cost_nothing_for_the_size_of_their_image(tmp_path):
    pytest.importorskip("pycocotools")
    outline = {"segmentation": [(np.ravel(SQUARE) + 50_000).tolist()]}
    path = from_coco(tmp_path / "a.png", [outline])
    path.write_text(path.read_text().replace('20, "width": 30', '60000, "width": 60000'))
    tracemalloc.start()
    shape = read_annotations(path).images[0].shapes[0]
    covered = shape.covers(slice(50_002, 50_012), slice(50_002, 50_012))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert (shape.box, covered.all(), peak < 2**24) == (
        (50_002, 50_002, 50_012, 50_012),
        True,
        True,
    )


def test_a_roi_that_is_cut_anywhere_is_refused(image):
    roifile = pytest.importorskip("roifile")
    data = roifile.ImagejRoi.frompoints(SQUARE[:4], name="Tumor").tobytes()
    for length in range(len(data)):
        image.with_suffix(".roi").write_bytes(data[:length])
        with pytest.raises(InputError, match=r"a\.roi can't be read"):
            masks(image, image.with_suffix(".roi"))


@pytest.mark.parametrize("suffix", [".shp", ".shx", ".dbf", ".gpkg"])
def test_a_cut_gis_layer_is_refused(tmp_path, suffix):
    geopandas, box = pytest.importorskip("geopandas"), pytest.importorskip("shapely").box
    path = tmp_path / ("p.gpkg" if suffix == ".gpkg" else "p.shp")
    shapes = [box(x, 0, x + 1, 1) for x in range(9)]
    geopandas.GeoDataFrame({"label": [*"abcdefghi"]}, geometry=shapes, crs=3857).to_file(path)
    assert len(read_polygons(path, None).labels) == 9
    path.with_suffix(suffix).write_bytes(path.with_suffix(suffix).read_bytes()[:-20])
    with pytest.raises(InputError, match=rf"p\{suffix} ends after"):
        read_polygons(path, None)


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
