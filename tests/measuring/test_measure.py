import numpy as np
import pandas as pd
import pytest
from scipy import ndimage
from skimage.measure import label, regionprops_table

import vicinal
from vicinal.errors import InputError
from vicinal.lattice import numbering
from vicinal.measuring import objects


def blobs(shape, seed=0):
    noise = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), 1.5)
    return np.digitize(noise, np.quantile(noise, [0.55, 0.8]))


def disks(shape, centers, radius, spacing=1):
    places = np.moveaxis(np.indices(shape), 0, -1) * spacing
    return np.any([np.linalg.norm(places - c, axis=-1) <= radius for c in centers], axis=0)


@pytest.fixture
def in_blocks(monkeypatch):
    def switch():
        monkeypatch.setattr(objects, "WHOLE", 0)
        monkeypatch.setattr(objects, "TILE", 700)
        monkeypatch.setattr(numbering, "BLOCK", 900)

    return switch


@pytest.mark.parametrize("tiled", [False, True])
@pytest.mark.parametrize("spacing", [(1, 1), (0.5, 0.5), (2, 0.7), (4, 0.5, 1)])
def test_agrees_with_scikit_image(spacing, tiled, in_blocks):
    if tiled:
        in_blocks()
    shape = (70, 90) if len(spacing) == 2 else (12, 24, 30)
    labels = label(blobs(shape), connectivity=1)
    image = np.random.default_rng(1).integers(0, 60000, (*shape, 2)).astype(np.uint16)
    names = {"object": "label", "size": "num_pixels", "diameter": "equivalent_diameter_area"}
    names |= {"area" if len(shape) == 2 else "volume": "area", "major_axis": "axis_major_length"}
    names |= {f"{s}_2": f"intensity_{s}-1" for s in ("mean", "std", "min", "max")}
    names |= {axis: f"centroid-{at}" for at, axis in enumerate("zyx"[-len(shape) :])}
    if len(shape) == 2:
        names |= {"minor_axis": "axis_minor_length", "eccentricity": "eccentricity"}
    if len(set(spacing)) == 1:
        names["perimeter"] = "perimeter_crofton"
    wanted = {name.split("-")[0] for name in names.values()}
    theirs = regionprops_table(labels, image, wanted, spacing=spacing)
    ours = vicinal.measure(labels, image, spacing=spacing)
    for own, name in names.items():
        np.testing.assert_allclose(ours[own], theirs[name], rtol=1e-7, atol=1e-5, err_msg=own)
    inner = labels[(slice(1, -1),) * len(shape)]
    is_cut = np.bincount(inner.ravel(), minlength=len(ours) + 1)[1:] < ours["size"]
    assert ours["touches_border"].tolist() == is_cut.tolist()


def test_a_ball_and_a_disk_keep_their_shape_on_an_uneven_grid():
    disk = vicinal.measure(disks((50, 100), [(50, 50)], 40, (2, 1)), spacing=(2, 1)).iloc[0]
    assert disk["perimeter"] == pytest.approx(80 * np.pi, rel=0.02)
    ball = disks((15, 44, 44), [(21, 21, 21)], 19, (3, 1, 1))
    found = vicinal.measure(ball, spacing=(3, 1, 1))[["diameter", "major_axis", "minor_axis"]]
    np.testing.assert_allclose(found, 38, rtol=0.02)


@pytest.mark.parametrize("shape", [(70, 90), (12, 24, 30)])
@pytest.mark.parametrize("min_size", [1, 12])
def test_pieces_across_seams_count_once(shape, min_size, in_blocks):
    def table():
        found = vicinal.measure(blobs(shape), classes=[0, 2], min_size=min_size)
        return found.drop(columns="object").sort_values(["x", "y"], ignore_index=True)

    whole = table()
    sizes = [np.bincount(ndimage.label(blobs(shape) == v)[0].ravel())[1:] for v in (0, 2)]
    assert sorted(whole["size"]) == sorted(s for s in np.concatenate(sizes) if s >= min_size)
    in_blocks()
    pd.testing.assert_frame_equal(table(), whole, atol=1e-5)


@pytest.mark.parametrize("tiled", [False, True])
def test_split_cuts_necks_of_any_size_and_leaves_an_ellipse_whole(tiled, in_blocks):
    if tiled:
        in_blocks()
    shape, (y, x) = (90, 120), np.indices((90, 120))
    mask = disks(shape, [(25, 25), (25, 58)], 20) | disks(shape, [(70, 100), (79, 100)], 5)
    mask |= ((y - 70) / 9) ** 2 + ((x - 40) / 30) ** 2 <= 1
    assert len(vicinal.measure(mask, classes=1)) == 3
    table, numbers = vicinal.measure(mask, classes=1, split=True, return_numbers=True)
    centers = sorted(
        table[["y", "x"]].to_numpy().tolist(), key=lambda at: (round(at[0] / 9), at[1])
    )
    np.testing.assert_allclose(
        centers, [(25, 25), (25, 58), (70, 40), (70, 100), (79, 100)], atol=1
    )
    assert np.bincount(numbers.ravel())[table["object"]].tolist() == table["size"].tolist()
    assert np.array_equal(numbers > 0, mask)


def test_huge_numbers_no_data_and_nothing():
    labels = np.ma.masked_equal(np.array([[2**63 + 1, 0, 7], [2**63 + 2, 9, 7]], np.uint64), 9)
    table = vicinal.measure(labels, np.array([[1, 2, 3], [np.nan, 5, np.nan]]), channels=["dna"])
    assert table["object"].tolist() == [7, 2**63 + 1, 2**63 + 2]
    np.testing.assert_array_equal(table["mean_dna"], [3, 1, np.nan])
    for how in {}, {"classes": 1}, {"classes": {1: "cell"}, "split": True}:
        empty = vicinal.measure(np.zeros((2, 3)), np.ones((2, 3)), channels=["dna"], **how)
        assert empty.empty and list(empty.columns) == list(table.columns)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"labels": np.full((3, 3), 0.5)}, "whole numbers"),
        ({"labels": np.ones(3)}, "an image or a volume"),
        ({"image": np.ones((4, 3))}, "doesn't fit"),
        ({"split": True}, "with classes"),
        ({"spacing": (1, 1, 1)}, "each of the 2 axes"),
    ],
)
def test_bad_input(given, message):
    with pytest.raises(InputError, match=message):
        vicinal.measure(**{"labels": np.ones((3, 3), int)} | given)


@pytest.mark.parametrize(("inner", "outer"), [(12, 25), (30, 36), (5, 20), (20.4, 29.7)])
def test_split_leaves_a_ring_and_an_arc_whole(inner, outer):
    y, x = np.indices((80, 80)) - 40
    ring = (np.hypot(y, x) >= inner) & (np.hypot(y, x) < outer)
    for mask in ring, ring & (y < abs(x) / 3):
        assert len(vicinal.measure(mask, classes=1, split=True)) == 1


def test_split_cuts_a_circle_of_touching_disks():
    angles = np.arange(8) * np.pi / 4
    mask = disks((80, 80), 40 + 22 * np.column_stack([np.sin(angles), np.cos(angles)]), 10)
    assert len(vicinal.measure(mask, classes=1)) == 1
    assert len(vicinal.measure(mask, classes=1, split=True)) == 8


@pytest.mark.parametrize("shape", [(70, 90), (12, 24, 30)])
@pytest.mark.parametrize("in_image", [False, True])
def test_an_object_that_meets_no_data_touches_the_border(shape, in_image, in_blocks):
    in_blocks()
    is_gap = np.random.default_rng(2).random(shape) < 0.01
    labels = label(blobs(shape), connectivity=1) * ~is_gap
    given = (
        (labels, np.where(is_gap, np.nan, 1)) if in_image else (np.ma.array(labels, mask=is_gap),)
    )
    table = vicinal.measure(*given)
    is_cut = table["object"].isin(labels[ndimage.binary_dilation(is_gap, border_value=1)])
    assert table["touches_border"].tolist() == is_cut.tolist()


def test_deviations_keep_their_digits_far_from_zero(in_blocks):
    in_blocks()
    noise = np.random.default_rng(0).normal(size=(70, 90))
    noise[:3] = np.nan
    table = vicinal.measure(np.ones(noise.shape), 1e9 + noise)
    assert table.loc[0, "std_1"] == pytest.approx(np.nanstd(noise), rel=1e-6)
