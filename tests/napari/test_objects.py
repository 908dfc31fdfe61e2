import numpy as np
import pandas as pd
import pytest
import tifffile

from vicinal import load
from vicinal.lattice.numbering import ObjectKinds
from vicinal.napari.objects import corrected

in_a_viewer = pytest.mark.xdist_group("napari")


def disks():
    """Return six frames of disks that drift, the distances from their centers, and the rows."""
    times, rows, columns = np.indices((6, 72, 72))
    distances = np.hypot(rows % 24 - 12, (columns - times) % 24 - 10)
    return np.random.default_rng(0).normal(distances < 6, 0.1).astype(np.float32), distances, rows


def test_strokes_split_join_erase_and_give_a_kind():
    numbers = np.repeat([[1] * 9 + [0, 2, 2, 2, 0, 3, 3, 3, 0, 4, 4, 0, 5, 5]], 3, axis=0)
    strokes = np.zeros_like(numbers)
    strokes[:, 4], strokes[1, 12:15], strokes[:, 18:20], strokes[0, 21] = 1, 2, 1, 3
    kinds = ObjectKinds(("a", "b"), np.array([1, 1, 1, 0, 0]), np.full(5, 0.6))
    numbers, kinds = corrected(numbers, kinds, strokes, [2, 3])
    assert "".join(map(str, numbers[1])) == "11110222203333333000044"
    assert kinds.codes.tolist() == [1, 1, 0, 1]
    assert kinds.probabilities.tolist() == [0.6, 0.6, 1, 1]


@pytest.mark.slow
@in_a_viewer
def test_a_plate_of_two_stains_goes_from_strokes_to_each_wells_share(user, vicinal, tmp_path):
    vicinal.succeeds("sample", "stains", "-o", plate := tmp_path / "stains")
    for path in (plate / "wells").glob("B*"):
        path.unlink()
    user.widget.inputs.stains_box.setText("w1,w2")
    user.clicks("Open folder…", plate / "wells")
    user.waits_until(lambda: len(user.sees_images()) == 16)
    user.clicks("Add class")
    for value, name in enumerate(["background", "negative", "positive"], 1):
        user.names_class(value, name)
    user.ticks("A02_s1 1")
    user.clicks("Open…", plate / "strokes/A02_s1.tif")
    assert "Found" in user.clicks("Find objects")
    assert user.layer("A02_s1 labels").get_color(1)[3] == 0
    assert user.results("positive probability")

    # One click turns a nucleus into the other kind, and no other.
    table = user.widget.objects.found[1].table
    row = table.query("`class` == 'negative' and probability < 1 and not touches_border").iloc[0]
    user.clicks("Paint 3")
    user.drags(3, (row.y, row.x), (row.y, row.x))
    user.clicks("Find objects")
    kinds = user.layer("A02_s1 labels").data
    assert kinds[round(row.y / 0.65), round(row.x / 0.65)] == 3
    user.widget.inputs.layers.strokes.undo()
    user.clicks("Find objects")

    said = user.clicks("Label a folder…", plate / "wells", tmp_path)
    assert said.startswith("Labeled 8 file(s)") and (tmp_path / "report.html").exists()
    counts = pd.read_csv(tmp_path / "summary.csv").pivot_table("count", "well", "class")
    np.testing.assert_allclose(counts, pd.read_csv(plate / "truth.csv", index_col=0)[:4], atol=3)

    shown = user.layer("A02_s1 labels").data
    user.clicks("Save project…", tmp_path / "p.vicinal-project")
    user.starts_anew()
    user.clicks("Open project…", tmp_path / "p.vicinal-project")
    user.waits_until(lambda: user.results("labels"))
    np.testing.assert_array_equal(user.layer("A02_s1 labels").data, shown)
    user.names_class(3, "dividing")
    assert set(user.widget.objects.found[1].table["class"]) == {"negative", "dividing"}
    user.clicks("Save model…", tmp_path / "m.vicinal")
    assert load(tmp_path / "m.vicinal").kinds_ == ["negative", "dividing"]


@pytest.mark.slow
@in_a_viewer
def test_a_films_objects_are_tracked(user, tmp_path):
    pytest.importorskip("laptrack")
    film, distances, rows = disks()
    how = {"imagej": True, "resolution": (2, 2), "metadata": {"axes": "TYX", "unit": "um"}}
    tifffile.imwrite(tmp_path / "film.tif", film, **how)
    user.clicks("Open images…", tmp_path / "film.tif")
    user.clicks("New")
    user.layer("film strokes").data[0] = np.select([distances < 3, rows % 24 == 2], [2, 1])[0]
    assert user.clicks("Find objects").endswith("Found 54 object(s).")
    assert user.clicks("Track") == "Found 9 track(s)."
    user.clicks("Save table…", tmp_path / "tracks.csv")
    shown = user.layer("film tracks")
    (opened,) = user.viewer.open(tmp_path / "tracks.csv", plugin="vicinal")
    np.testing.assert_allclose(opened.data[:, 1:], shown.data[:, 1:] * shown.scale, atol=1e-6)


@pytest.mark.slow
@in_a_viewer
def test_a_volumes_background_is_clear(user):
    film, distances, rows = disks()
    user.viewer.add_image(film, name="volume")
    user.viewer.add_labels(np.select([distances < 3, rows % 24 == 2], [1, 2]))
    user.clicks("Train")
    assert [user.layer("volume labels").get_color(value)[3] for value in (1, 2)] == [1, 0]
