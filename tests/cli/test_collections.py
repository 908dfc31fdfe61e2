import numpy as np
import pandas as pd
import pytest
import tifffile
from PIL import Image

from vicinal import PixelLabeler
from vicinal.io.images.files import ImageReader


@pytest.fixture(scope="module")
def fitted(blobs, tmp_path_factory):
    model = PixelLabeler(stages=1, max_samples=2000).fit(*blobs())
    model.save(path := tmp_path_factory.mktemp("collections") / "m.vicinal")
    return model, path


def written(folder):
    files = [p for p in folder.rglob("*") if p.is_file() and p.name != ".vicinal_outputs"]
    return sorted(p.relative_to(folder).as_posix() for p in files)


def test_each_series_is_labeled_with_its_own_spacing(vicinal, fitted, blobs, tmp_path):
    with tifffile.TiffWriter(path := tmp_path / "scan.ome.tif") as file:
        for seed, name in enumerate(["left", "right"], 1):
            stated = {"axes": "YX", "Name": name, "PhysicalSizeX": seed, "PhysicalSizeY": seed}
            file.write(blobs(seed=seed)[0], metadata=stated)
    vicinal.succeeds("predict", fitted[1], path, "-o", tmp_path / "out")
    assert written(tmp_path / "out") == ["scan_left.ome.tif", "scan_right.ome.tif"]
    (right,) = ImageReader().masks(tmp_path / "out/scan_right.ome.tif")
    np.testing.assert_array_equal(right.read(), fitted[0].predict(blobs(seed=2)[0]))
    assert right.spacing == (2, 2)

    command = "predict", fitted[1], path, "-o", tmp_path / "one.tif"
    assert "--pick" in vicinal.refuses(*command)
    assert "It holds: left, right" in vicinal.refuses(*command, "--pick", "middle")
    vicinal.succeeds(*command, "--pick", "r*")
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "one.tif"), right.read())


def test_subfolders_keep_their_tree_and_pair_within_it(vicinal, fitted, blobs, tmp_path):
    for seed, day in enumerate(["day 1", "day 2"]):
        for kind, values in zip(["images", "masks"], blobs(seed=seed), strict=True):
            (tmp_path / kind / day).mkdir(parents=True)
            tifffile.imwrite(tmp_path / kind / day / "a.tif", values)
    command = "predict", fitted[1], tmp_path / "images", "-o", tmp_path / "out"
    assert "--recursive" in vicinal.refuses(*command)
    vicinal.succeeds(*command, "--recursive")
    assert written(tmp_path / "out") == ["day 1/a.tif", "day 2/a.tif"]
    command = "evaluate", fitted[1], tmp_path / "images"
    assert vicinal.reports(*command, tmp_path / "out", "--recursive")["score"] == 1


def test_nested_folders_are_tags(vicinal, tmp_path):
    rng, colors = np.random.default_rng(0), {"warm/red": 0, "cold/green": 1, "cold/blue": 2}
    for tag, channel in colors.items():
        (folder := tmp_path / "sorted" / tag).mkdir(parents=True)
        for number in range(6):
            pixels = rng.integers(0, 80, (32, 32, 3), np.uint8)
            pixels[..., channel] += 170
            Image.fromarray(pixels).save(folder / f"{number}.png")
    model, source = tmp_path / "m", tmp_path / "sorted"
    vicinal.succeeds("fit", "tags", source, "-o", model)
    assert vicinal.reports("evaluate", model, source)["score"] == 1
    vicinal.succeeds("predict", model, source, "--recursive", "-o", tmp_path / "o.csv")
    table = pd.read_csv(tmp_path / "o.csv")
    assert table["predicted"].tolist() == [name.rpartition("/")[0] for name in table["file"]]


def test_a_layer_is_picked_from_a_geopackage(vicinal, tmp_path):
    geopandas = pytest.importorskip("geopandas")
    vicinal.succeeds("sample", "land", "-o", tmp_path)
    for name in "training", "check":
        geopandas.read_file(tmp_path / f"{name}.gpkg").to_file(tmp_path / "all.gpkg", layer=name)
    command = "fit", "pixels", tmp_path / "scene.tif", tmp_path / "all.gpkg", "--label", "cover"
    command += "-o", tmp_path / "m", "--set", "stages=1", "--set", "max_samples=1000"
    assert "several layers: training, check" in vicinal.refuses(*command)
    vicinal.succeeds(*command, "--pick", "check")
    scored = "evaluate", tmp_path / "m", tmp_path / "scene.tif", tmp_path / "check.gpkg"
    counts = vicinal.reports("info", tmp_path / "m")["class_counts"]
    assert sum(counts) == vicinal.reports(*scored)["samples"]


def test_a_known_format_gets_its_way_out(vicinal, fitted, tmp_path):
    (tmp_path / "slide.svs").touch()
    message = vicinal.refuses(
        "predict", fitted[1], tmp_path / "slide.svs", "-o", tmp_path / "o.tif"
    )
    assert "Export it from QuPath" in message


def test_a_real_leica_file_has_the_values_of_its_reader(shared_data):
    liffile, path = pytest.importorskip("liffile"), shared_data / "formats/leica.lif"
    from vicinal.io.catalog import members_in

    with liffile.LifFile(path) as file:
        totals = [int(image.asarray().sum()) for image in file.images]
    read = [ImageReader().frames(member) for member in members_in(path)]
    assert [sum(int(frame.read()[...].sum()) for frame in each) for each in read] == totals
