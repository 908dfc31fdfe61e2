import numpy as np
import pandas as pd
import pytest
import tifffile
from skimage.draw import disk

from vicinal import track
from vicinal.io.wells import films_of

pytest.importorskip("laptrack")

DIVIDES, HIDDEN = 6, 4  # when the first cell divides, and when the second is missing


def film(scale=1, drift=0):
    """Return labels that are numbered anew in each frame, and each row's true cell."""
    rng, rows = np.random.default_rng(0), []
    places = 20.0 + 30 * np.array(list(np.ndindex(4, 4)))
    labels = np.zeros((12, 140 * scale, (140 + 12 * drift) * scale), np.uint16)
    for time, frame in enumerate(labels):
        places += rng.normal((0, drift), 1, places.shape)
        cells = {index: (place, 7) for index, place in enumerate(places)}
        if time >= DIVIDES:
            del cells[0]
            cells |= {16: (places[0] - (6, 0), 5), 17: (places[0] + (6, 0), 5)}
        if time == HIDDEN:
            del cells[1]
        for number, cell in enumerate(rng.permutation(list(cells)), 1):
            frame[disk(cells[cell][0] * scale, cells[cell][1] * scale, shape=frame.shape)] = number
            rows.append((time, number, cell))
    return labels, pd.DataFrame(rows, columns=["time", "object", "cell"])


def check(table, truth):
    table = table.merge(truth, validate="one_to_one")
    assert len(table) == len(truth)
    by_cell = table[["cell", "track", "parent"]].drop_duplicates().set_index("cell").sort_index()
    assert by_cell.index.is_unique and by_cell["track"].is_unique
    assert list(by_cell["parent"]) == [0] * 16 + [by_cell["track"][0]] * 2


@pytest.mark.parametrize("changes", [{}, {"scale": 3}, {"drift": 8}], ids=str)
def test_cells_are_followed_through_a_division_and_a_gap_with_no_settings(changes):
    labels, truth = film(**changes)
    check(track(labels), truth)


def test_empty_time_points_have_no_rows():
    labels = film()[0][:3]
    labels[1] = 0
    assert track(labels)["track"].nunique() == 16
    assert track(0 * labels).empty and track(labels[:1])["track"].is_unique


@pytest.mark.parametrize("as_files", [False, True])
def test_the_command_tracks_a_stack_or_numbered_files_for_napari(vicinal, tmp_path, as_files):
    (source := tmp_path / "film").mkdir()
    labels, truth = film()
    if as_files:
        for time, frame in enumerate(labels):
            tifffile.imwrite(source / f"a_t{time + 1}.tif", frame)
    else:
        tifffile.imwrite(source / "a.tif", labels, imagej=True, metadata={"axes": "TYX"})
    path = tmp_path / "tracks.csv"
    said = vicinal.succeeds("measure", source, "--numbered", "--track", "-o", path)
    check(pd.read_csv(path), truth)
    assert "Objects at first" in said

    from vicinal.napari.tracks import reader

    ((data, style, kind),) = reader(str(path))(str(path))
    assert kind == "tracks" and len(style["graph"]) == 2
    assert labels[*np.rint(data[:, 1:]).astype(int).T].all()


def test_a_black_and_white_film_is_refused():
    with pytest.raises(ValueError, match="one value for many objects"):
        track(film()[0] > 0)


def test_a_missing_file_leaves_a_gap():
    films = films_of([f"TimePoint_{number}/a.tif" for number in (1, 2, 10)])
    assert [time for _, time in films.values()] == [0, 1, 9]


def test_a_single_image_is_refused(vicinal, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", film()[0][0])
    given = tmp_path / "a.tif", "--numbered", "--track", "-o", tmp_path / "t.csv"
    assert "one time point" in vicinal.refuses("measure", *given)
