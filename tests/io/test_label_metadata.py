"""What `predict` carries from an image to its labels, and what it refuses before the work."""

import sys

import numpy as np
import pytest
import rasterio
import tifffile
from PIL import Image

from vicinal import PixelLabeler
from vicinal.commands.options import PredictOptions
from vicinal.conventions import Conventions
from vicinal.errors import InputError, MissingDependencyError
from vicinal.features import Channels
from vicinal.io.images.files import read_resolution
from vicinal.labeling.pixels import commands
from vicinal.labeling.pixels.predictor import ImagePredictor

MASK = np.kron(np.indices((4, 4)).sum(axis=0) % 2, np.ones((6, 6))).astype(np.uint8)
PICTURE = (60 + 100 * MASK).astype(np.uint8)
PLACE = {"crs": "EPSG:32617", "transform": rasterio.Affine(10, 0, 5e5, 0, -10, 4e6)}


@pytest.fixture(scope="module")
def model():
    return PixelLabeler(features=Channels(), stages=1).fit(PICTURE, 3 * MASK)


@pytest.fixture
def predict(model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(source, output, axes=None):
        files = tmp_path / "m.vicinal", tmp_path / source, tmp_path / output
        commands.predict(model, PredictOptions(*files, axes=axes))
        return tmp_path / output

    return run


def tags(path):
    with tifffile.TiffFile(path) as file:
        return (*file.pages.first.resolution, file.pages.first.resolutionunit.name)


def geotiff(path, **place):
    with rasterio.open(path, "w", "GTiff", 24, 24, 1, dtype="uint8", **place) as file:
        file.write(PICTURE, 1)


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif"])
def test_resolution_keeps_its_unit_and_none_is_invented(predict, name):
    for unit in "INCH", "CENTIMETER", "NONE":
        tifffile.imwrite("a.tif", PICTURE, resolution=(300, 150), resolutionunit=unit)
        assert tags(predict("a.tif", name)) == (300, 150, unit)
    Image.fromarray(PICTURE).save("a.jpg", dpi=(300, 150))
    assert tags(predict("a.jpg", name)) == (300, 150, "INCH")
    Image.fromarray(PICTURE).save("a.jpg", exif=Image.Exif())
    assert tags(predict("a.jpg", name)) == (1, 1, "NONE")
    tifffile.imwrite("a.tif", PICTURE, imagej=True, resolution=(2, 4), metadata={"unit": "um"})
    expected = (2e4, 4e4, "CENTIMETER") if "ome" in name else (2, 4, "NONE")
    assert tags(predict("a.tif", name)) == expected


def test_an_ome_stack_without_a_size_in_z_still_has_a_resolution(tmp_path):
    stated = {"axes": "ZYX", "PhysicalSizeX": 0.5, "PhysicalSizeY": 0.25}
    tifffile.imwrite(tmp_path / "a.ome.tif", [PICTURE] * 2, metadata=stated)
    assert read_resolution(tmp_path / "a.ome.tif") == (2e4, 4e4, "centimeter")


def test_png_keeps_its_dpi(predict):
    Image.fromarray(PICTURE).save("a.png", dpi=(254, 127))
    tifffile.imwrite("a.tif", PICTURE, resolution=(100, 50), resolutionunit="CENTIMETER")
    tifffile.imwrite("b.tif", PICTURE)
    for name, dpi in ("a.png", (254, 127)), ("a.tif", (254, 127)), ("b.tif", None):
        with Image.open(predict(name, "out.png")) as picture:
            assert picture.info.get("dpi") == dpi


def test_fiji_is_told_the_range_of_the_labels(predict):
    tifffile.imwrite("a.tif", PICTURE)
    with tifffile.TiffFile(predict("a.tif", "out.tif")) as file:
        assert (file.imagej_metadata["min"], file.imagej_metadata["max"]) == (0, 3)


def test_a_map_keeps_its_rpcs_and_resolution(predict):
    rpcs = {
        f"{a}_{b}": "2" for a in ("LINE", "SAMP", "LAT", "LONG", "HEIGHT") for b in ("OFF", "SCALE")
    }
    rpcs |= {f"{a}_{b}_COEFF": "1 " * 20 for a in ("LINE", "SAMP") for b in ("NUM", "DEN")}
    geotiff("a.tif", rpcs=rpcs, crs="EPSG:4326")
    with rasterio.open("a.tif", "r+") as file:
        file.update_tags(TIFFTAG_XRESOLUTION=40, TIFFTAG_YRESOLUTION=50, TIFFTAG_RESOLUTIONUNIT=3)
    with rasterio.open("a.tif") as before, rasterio.open(predict("a.tif", "out.tif")) as after:
        assert after.rpcs.to_dict() == before.rpcs.to_dict()
    assert tags("out.tif") == (40, 50, "CENTIMETER")


@pytest.mark.parametrize("nodata", [255, 65535])
def test_labels_from_polygons_get_colors(predict, model, monkeypatch, nodata):
    monkeypatch.setattr(model, "_conventions", Conventions({"field": "class"}), raising=False)
    monkeypatch.setattr(model, "nodata_label_", nodata)
    geotiff("a.tif", **PLACE)
    with rasterio.open(predict("a.tif", "out.tif")) as file:
        colors = file.colormap(1)
    assert len({colors[0][:3], colors[3][:3], (0, 0, 0)}) == 3


def test_an_impossible_output_is_refused_before_the_work(predict, model, monkeypatch):
    monkeypatch.setattr(model, "nodata_label_", -1)
    np.save("whole.npy", PICTURE.astype(float))
    predict("whole.npy", "out.png")

    monkeypatch.setattr(ImagePredictor, "answers", None)
    np.save("gaps.npy", np.where(MASK, PICTURE, np.nan))
    np.save("series.npy", [PICTURE] * 2)
    with pytest.raises(InputError, match="outside that range"):
        predict("gaps.npy", "out.png")
    with pytest.raises(InputError, match="time series"):
        predict("series.npy", "out.png", "TYX")
    monkeypatch.setitem(sys.modules, "zarr", None)
    with pytest.raises(MissingDependencyError, match=r"\[zarr\]"):
        predict("whole.npy", "out.zarr")
