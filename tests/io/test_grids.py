"""Masks and maps are lined up with their image by metadata, and outputs lie where it does."""

from itertools import permutations

import nibabel
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image
from rasterio import Affine
from rasterio.control import GroundControlPoint

from vicinal.errors import InputError
from vicinal.io.annotations.labeled_images import open_labeled
from vicinal.io.images import ome_zarr
from vicinal.io.images.files import ImageReader, write_labels, write_probabilities
from vicinal.napari.painting import read_image, read_strokes

VOLUME = np.random.default_rng(0).integers(3, size=(6, 6, 5), dtype=np.uint8)
PLANE = VOLUME[0]
OBLIQUE = np.array([[0.2, -2, 0, 9], [1, 0.1, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]])
NORTH_UP = Affine(10, 0, 5e5, 0, -10, 4e6)


def lined_up(image, mask, axes=None):
    masks = open_labeled(image, mask, ImageReader(axes), legend={}, many_classes=True).labels.masks
    return [each.read()[...].tolist() for each in masks]


def nifti(path, values, affine):
    nibabel.Nifti1Image(values, affine).to_filename(path)
    return path


def geotiff(path, values, **place):
    profile = {"dtype": "uint8", "crs": "EPSG:32617", **place}
    with rasterio.open(path, "w", "GTiff", *values.shape[::-1], 1, **profile) as file:
        file.write(values, 1)
    return path


def store(path, values, names, scale=None, shift=None, unit=None):
    group = zarr.create_group(path, zarr_format=2)
    group.create_array("0", data=values)
    steps = [{"type": "scale", "scale": scale or [1] * values.ndim}]
    steps += [{"type": "translation", "translation": shift}] * bool(shift)
    space = {"type": "space", "unit": unit} if unit else {"type": "space"}
    others = {"t": {"type": "time", "unit": "second"}, "c": {"type": "channel"}}
    axes = [{"name": name, **others.get(name, space)} for name in names]
    datasets = [{"path": "0", "coordinateTransformations": steps}]
    group.attrs["multiscales"] = [{"axes": axes, "datasets": datasets}]
    return path


@pytest.mark.parametrize("order", list(permutations(range(3))))
def test_a_nifti_mask_in_any_orientation(tmp_path, order):
    image = nifti(tmp_path / "a.nii", np.stack([VOLUME] * 2, -1), OBLIQUE)
    for signs in (1, 1, 1), (-1, 1, 1), (1, -1, -1):
        mask = nibabel.Nifti1Image(VOLUME, OBLIQUE).as_reoriented(np.column_stack([order, signs]))
        mask.to_filename(tmp_path / "m.nii")
        assert lined_up(image, tmp_path / "m.nii") == [VOLUME.tolist()]
    (mask,) = open_labeled(image, tmp_path / "m.nii", ImageReader(), legend={}).labels.masks
    np.testing.assert_array_equal(mask.read()[1:3, :4, 2:], VOLUME[1:3, :4, 2:])


def test_a_nifti_slice_or_series_is_turned_too(tmp_path):
    mirror = OBLIQUE @ [[-1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    for shape, mask_shape in permutations([(6, 5), (6, 5, 1)]):
        image = nifti(tmp_path / "a.nii", PLANE.reshape(shape), OBLIQUE)
        mask = nifti(tmp_path / "m.nii", PLANE[::-1].reshape(mask_shape), mirror)
        assert lined_up(image, mask) == [PLANE.reshape(shape).tolist()]
    series = np.stack([VOLUME, 2 - VOLUME], -1)
    image, mask = nifti(image, series, OBLIQUE), nifti(mask, series[::-1], mirror)
    assert lined_up(image, mask, "ZYXT") == [VOLUME.tolist(), (2 - VOLUME).tolist()]


def test_a_nifti_mask_elsewhere_is_refused_and_one_without_a_place_is_not(tmp_path):
    image = nifti(tmp_path / "a.nii", VOLUME, OBLIQUE)
    for affine in OBLIQUE + np.eye(4, k=3) * 2, OBLIQUE @ np.diag([1, 1, 2, 1]):
        with pytest.raises(InputError, match=r"m\.nii is on another grid.*pixels away"):
            lined_up(image, nifti(tmp_path / "m.nii", VOLUME, affine))
    assert lined_up(image, nifti(tmp_path / "m.nii", VOLUME, None)) == [VOLUME.tolist()]
    unplaced = nifti(tmp_path / "m.nii", VOLUME, np.eye(4))
    assert lined_up(nifti(image, VOLUME, np.diag([2, 3, 4, 1])), unplaced) == [VOLUME.tolist()]
    with pytest.raises(InputError, match=r"only a default affine.*image's affine"):
        lined_up(nifti(image, VOLUME, np.diag([-2, 3, 4, 1])), unplaced)


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("stored", "transform"),
    [
        (PLANE[::-1], Affine(10, 0, 5e5, 0, 10, 4e6 - 60)),
        (PLANE.T[::-1], Affine(0, -10, 5e5 + 50, -10, 0, 4e6)),
        (PLANE, None),
    ],
)
def test_a_label_raster_that_is_south_up_turned_or_nowhere(tmp_path, stored, transform):
    image = geotiff(tmp_path / "a.tif", PLANE, transform=NORTH_UP)
    mask = geotiff(tmp_path / "m.tif", stored, transform=transform)
    assert lined_up(image, mask) == [PLANE.tolist()]


def test_maps_are_lined_up_as_masks_are(tmp_path):
    maps = np.eye(3, dtype=np.float32)[PLANE]
    mirror = OBLIQUE @ [[-1, 0, 0, 5], [0, 1, 0, 0], [0, 0, 1, 0], [0, 0, 0, 1]]
    (image,) = ImageReader().frames(nifti(tmp_path / "a.nii", PLANE, OBLIQUE))
    np.save(tmp_path / "p.npy", maps[None])
    for path in (
        nifti(tmp_path / "p.nii", maps[::-1], mirror),
        nifti(tmp_path / "q.nii", maps[::-1, :, None], mirror),
        tmp_path / "p.npy",
    ):
        np.testing.assert_array_equal(ImageReader().maps(path, image).read()[...], maps)


def test_strokes_opened_for_painting_are_lined_up_too(tmp_path):
    picture = read_image(geotiff(tmp_path / "a.tif", PLANE, transform=NORTH_UP))
    south_up = geotiff(
        tmp_path / "m.tif", PLANE[::-1], transform=Affine(10, 0, 5e5, 0, 10, 4e6 - 60)
    )
    np.testing.assert_array_equal(read_strokes(south_up, "YX", picture.frames), PLANE)


def points(west):
    return [GroundControlPoint(r, c, west + 10 * c, -10 * r) for r in (0, 6) for c in (0, 5)]


def test_control_points_are_compared_and_kept(tmp_path, legend_of):
    image = geotiff(tmp_path / "a.tif", PLANE, gcps=points(0))
    write_labels(tmp_path / "out.tif", [PLANE], legend_of(range(3)), ImageReader().frames(image)[0])
    with rasterio.open(tmp_path / "out.tif") as file:
        kept, crs = file.gcps
    assert (crs.to_epsg(), kept[3].col, kept[3].x, kept[3].y) == (32617, 5, 50, -60)
    assert lined_up(image, tmp_path / "out.tif") == [PLANE.tolist()]
    with pytest.raises(InputError, match=r"2\.0 pixels away"):
        lined_up(image, geotiff(tmp_path / "m.tif", PLANE, gcps=points(20)))


def test_named_axes_in_another_order(tmp_path):
    image = store(tmp_path / "a.zarr", VOLUME, "xyz", [1, 2, 3], [0, 0, 30], "micrometer")
    tifffile.imwrite(tmp_path / "m.tif", VOLUME.T, imagej=True, metadata={"axes": "ZYX"})
    for mask in (
        tmp_path / "m.tif",
        store(tmp_path / "1.zarr", VOLUME.swapaxes(0, 1), "yxz"),
        store(
            tmp_path / "2.zarr",
            VOLUME.T[None, None],
            "tczyx",
            [1, 1, 3e3, 2e3, 1e3],
            None,
            "nanometer",
        ),
        store(tmp_path / "3.zarr", VOLUME[::-1], "xyz", [-1, 2, 3], [5, 0, 30], "micrometer"),
    ):
        assert lined_up(image, mask) == [VOLUME.tolist()]


@pytest.mark.parametrize(
    ("names", "scale", "shift", "message"),
    [
        ("zyx", [1, 1, 2], None, "along X its pixels are 2 times"),
        ("zyx", [1, 1, 1], [0, 3, 0], r"along Y it lies 3\.0 pixels"),
        ("xyz", [1, 1, 1], None, "5 x 6 x 6 pixels, not 6 x 6 x 5"),
    ],
)
def test_a_zarr_mask_elsewhere_is_refused(tmp_path, names, scale, shift, message):
    image = store(tmp_path / "a.zarr", VOLUME, "zyx")
    with pytest.raises(InputError, match=message):
        lined_up(image, store(tmp_path / "m.zarr", VOLUME, names, scale, shift))


def test_imagej_pixel_sizes_must_agree_where_both_are_stated(tmp_path):
    def saved(name, size, unit):
        tags = {"resolution": (1 / size, 1 / size), "metadata": {"unit": unit}}
        tifffile.imwrite(tmp_path / name, PLANE, imagej=True, **tags)
        return tmp_path / name

    image = saved("a.tif", 0.325, "um")
    for size, unit in (0.33, "micron"), (325, "nm"), (1, "pixel"), (1 / 72, "inch"):
        assert lined_up(image, saved("m.tif", size, unit)) == [PLANE.tolist()]
    with pytest.raises(InputError, match="2 times as large"):
        lined_up(image, saved("m.tif", 0.65, "um"))


@pytest.mark.parametrize("shape", [(1, 6, 5), (6, 5, 1), (1, 1, 6, 5, 1)])
def test_axes_of_length_one_do_not_matter(tmp_path, shape):
    np.save(tmp_path / "m.npy", PLANE.reshape(shape))
    np.save(tmp_path / "a.npy", np.dstack([PLANE] * 2))
    Image.fromarray(PLANE).save(tmp_path / "a.png")
    for image in "a.npy", "a.png":
        assert lined_up(tmp_path / image, tmp_path / "m.npy") == [PLANE.tolist()]
    image = nifti(tmp_path / "a.nii", PLANE[:, None], OBLIQUE)
    assert lined_up(image, tmp_path / "a.png") == [PLANE[:, None].tolist()]
    series = store(tmp_path / "t.zarr", VOLUME, "tyx")
    np.save(tmp_path / "t.npy", VOLUME.reshape(6, *shape))
    assert lined_up(series, tmp_path / "t.npy") == VOLUME.tolist()


@pytest.mark.parametrize("names", ["xyz", "Yzx", "xyt", ["plane", "row", "column"]])
def test_a_zarr_output_keeps_its_axes(tmp_path, monkeypatch, legend_of, names):
    monkeypatch.setattr(ome_zarr, "_COARSEST", 4)
    image = store(tmp_path / "a.zarr", VOLUME, names, [1, 2, 3], [4, 5, 6], "millimeter")
    frames = ImageReader().frames(image)
    labels = [frame.read()[...] for frame in frames]
    write_labels(tmp_path / "out.zarr", labels, legend_of(range(3)), frames[0])
    (before,), (after,) = (
        zarr.open(p).attrs["multiscales"] for p in (image, tmp_path / "out.zarr")
    )
    assert (after["axes"], after["datasets"][0]) == (before["axes"], before["datasets"][0])
    np.testing.assert_array_equal(zarr.open(tmp_path / "out.zarr/0"), VOLUME)
    coarse = tuple(slice(None, None, 1 if name in ("z", "t", "plane") else 2) for name in names)
    np.testing.assert_array_equal(zarr.open(tmp_path / "out.zarr/1"), VOLUME[coarse])


@pytest.mark.parametrize("name", ["out.tif", "out.ome.tif", "out.npy", "out.zarr"])
@pytest.mark.parametrize("axes", [None, "YZX"])
def test_any_output_lines_up_with_its_input(tmp_path, legend_of, name, axes):
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, metadata={"axes": "XYZ"})
    for image in tmp_path / "a.tif", store(tmp_path / "a.zarr", VOLUME, "xyz", [1, 2, 3]):
        output, (source,) = tmp_path / (image.suffix[1:] + name), ImageReader(axes).frames(image)
        write_labels(output, [VOLUME], legend_of(range(3)), source)
        assert lined_up(image, output, axes) == [VOLUME.tolist()]
        chances = np.eye(3, dtype=np.float32)[VOLUME]
        maps = output.with_name("p" + output.name)
        write_probabilities(maps, [chances], legend_of(range(3)), source)
        np.testing.assert_array_equal(ImageReader().maps(maps, source).read()[...], chances)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_mask_that_may_ignore_its_images_orientation_is_refused(tmp_path, legend_of):
    def saved(name, values, orientation):
        tifffile.imwrite(tmp_path / name, values, extratags=[(274, "H", 1, orientation, True)])
        return tmp_path / name

    flipped, sideways = saved("a.tif", PLANE, 4), saved("b.tif", PLANE, 5)
    with pytest.raises(InputError, match=r"plain\.tif has none"):
        lined_up(flipped, saved("plain.tif", PLANE, 1))
    assert lined_up(sideways, tmp_path / "plain.tif") == [PLANE.T.tolist()]
    for ours in tmp_path / "ours.tif", tmp_path / "ours.png":
        write_labels(ours, [PLANE], legend_of(np.unique(PLANE)), ImageReader().frames(flipped)[0])
        assert lined_up(flipped, ours) == [PLANE.tolist()]
    assert lined_up(flipped, saved("tagged.tif", PLANE, 4)) == [PLANE[::-1].tolist()]
    assert lined_up(sideways, saved("upright.tif", PLANE.T, 1)) == [PLANE.T.tolist()]
