import numpy as np
import pytest
import tifffile

from vicinal.errors import InputError
from vicinal.io.annotations.vectors import place, read_polygons
from vicinal.io.images.files import ImageReader

geopandas = pytest.importorskip("geopandas")
rasterio = pytest.importorskip("rasterio")
shapely = pytest.importorskip("shapely")

UTM = "EPSG:32617"
WEST, NORTH = 500_000, 4_000_000
open_image = ImageReader().image


def geotiff(path, shape=(20, 30), west=WEST, crs=UTM):
    transform = rasterio.Affine(10, 0, west, 0, -10, NORTH)
    with rasterio.open(path, "w", "GTiff", *shape[::-1], 1, crs, transform, "uint8") as file:
        file.write(np.zeros(shape, np.uint8), 1)
    return path


def box(top, bottom, left, right):
    return shapely.box(WEST + 10 * left, NORTH - 10 * bottom, WEST + 10 * right, NORTH - 10 * top)


def layer(shapes, **fields):
    return geopandas.GeoDataFrame(fields, geometry=shapes, crs=UTM)


@pytest.mark.parametrize("suffix", [".shp", ".gpkg", ".geojson"])
def test_polygons_are_reprojected_and_the_smaller_is_on_top(tmp_path, suffix):
    shapes = [box(4, 6, 5, 8), box(2, 12, 3, 40), box(50, 60, 0, 9), box(15, 18, 0, 9)]
    table = layer(shapes, Class=["pond", "forest", "far", None])
    table.to_crs("EPSG:4326").to_file(tmp_path / f"a{suffix}")
    polygons = read_polygons(tmp_path / f"a{suffix}", None)
    assert (polygons.labels, polygons.n_skipped) == (["pond", "forest", "far"], 1)
    placed = place(polygons, open_image(geotiff(tmp_path / "a.tif")), np.array([7, 8, 9]))
    drawn = placed.mask().read()
    expected = np.zeros((20, 30), int)
    expected[2:12, 3:] = 8
    expected[4:6, 5:8] = 7
    np.testing.assert_array_equal(drawn[...].filled(0), expected)
    np.testing.assert_array_equal(drawn[5:15, 6:11].filled(0), expected[5:15, 6:11])


@pytest.mark.parametrize(
    ("shape", "field", "message"),
    [
        (box(0, 2, 0, 2), None, "--label. Its fields are: kind"),
        (box(0, 2, 0, 2), "type", "no field called type"),
        (box(0, 2, 0, 2).boundary, "kind", "LineString.*Buffer"),
    ],
)
def test_unfit_layers_are_refused(tmp_path, shape, field, message):
    layer([shape], kind=[1]).to_file(tmp_path / "a.gpkg")
    with pytest.raises(InputError, match=message):
        read_polygons(tmp_path / "a.gpkg", field)


def test_both_sides_need_a_place_in_the_world(tmp_path):
    layer([box(0, 2, 0, 2)], label=[1]).to_file(tmp_path / "a.shp")
    tifffile.imwrite(tmp_path / "a.tif", np.zeros((5, 5), np.uint8))
    with pytest.raises(InputError, match="no georeference"):
        place(read_polygons(tmp_path / "a.shp", None), open_image(tmp_path / "a.tif"), np.ones(1))
    (tmp_path / "a.prj").unlink()
    with pytest.raises(InputError, match=r"no coordinate reference system.*\.prj"):
        read_polygons(tmp_path / "a.shp", None)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"west": WEST + 30}, "3.0 pixels away"),
        ({"crs": "EPSG:32618"}, "pixels away"),
        ({"shape": (20, 31)}, "20 x 31 pixels"),
    ],
)
def test_a_label_raster_on_another_grid_is_refused(tmp_path, change, message):
    mask = geotiff(tmp_path / "labels.tif", **change)
    with pytest.raises(InputError, match=f"another grid.*{message}"):
        ImageReader("CYX").masks_on(mask, open_image(geotiff(tmp_path / "image.tif")), 1)
