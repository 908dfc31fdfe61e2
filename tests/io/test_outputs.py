import os
import shutil
import sys
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from PIL import Image

from vicinal import SequenceLabeler
from vicinal.atomic import replacing
from vicinal.commands.options import PredictOptions
from vicinal.errors import USERS_ERRORS, InputError, Note
from vicinal.io.images.files import ImageReader
from vicinal.io.outputs import MANIFEST, check_outputs, drafting
from vicinal.io.tables import files as table_files
from vicinal.labeling.sequences.predict_files import label_table
from vicinal.labeling.sequences.predictor import SequencePredictor


def test_an_input_is_protected_under_any_name(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        check_outputs([tmp_path / "link" / "a.png"], [tmp_path / "a.png"])


@pytest.mark.parametrize(
    ("names", "message"),
    [(["."], "is a folder"), (["a", "a"], "twice"), (["file/deeper/a"], "Can't write in")],
)
def test_impossible_outputs_are_refused(tmp_path, names, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_outputs([tmp_path / name for name in names], [])


def test_a_batch_appears_only_when_it_is_complete(tmp_path):
    outputs = [tmp_path / "new" / "a", tmp_path / "new" / "b"]
    with pytest.raises(KeyboardInterrupt), drafting(outputs) as drafts:
        drafts[0].write_text("a")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())

    with drafting(outputs) as drafts:
        for draft in drafts:
            draft.write_text(draft.name)
    assert [output.read_text() for output in outputs] == ["a", "b"]


VALUES = np.arange(12, dtype=np.uint8).reshape(3, 4)


def table_format(write, read):
    return (lambda path, a: write(pd.DataFrame(a).rename(columns=str), path, index=False)), read


def save_zarr(version):
    return lambda path, a: zarr.create_group(path, zarr_format=version).create_array("0", data=a)


NIFTI = (
    lambda path, a: nibabel.Nifti1Image(a, np.eye(4)).to_filename(path),
    lambda path: nibabel.load(path, mmap=False).get_fdata(),
)
FORMATS = {
    "a.png": (
        lambda path, a: Image.fromarray(a).save(path),
        lambda path: ImageReader().image(path).read(),
    ),
    "a.tif": (tifffile.imwrite, tifffile.imread),
    "a.npy": (np.save, np.load),
    "a.nii": NIFTI,
    "a.nii.gz": NIFTI,
    "2.zarr": (save_zarr(2), lambda path: zarr.open_group(path)["0"][...]),
    "3.zarr": (save_zarr(3), lambda path: zarr.open_group(path)["0"][...]),
    "a.csv": table_format(pd.DataFrame.to_csv, pd.read_csv),
    "a.parquet": table_format(pd.DataFrame.to_parquet, pd.read_parquet),
    "a.xlsx": table_format(pd.DataFrame.to_excel, pd.read_excel),
}


def produce(output, values):
    with drafting([output]) as (draft,):
        FORMATS[output.name][0](draft, values)


@pytest.mark.parametrize("name", FORMATS)
def test_only_our_own_outputs_are_replaced(tmp_path, name):
    (write, read), output = FORMATS[name], tmp_path / name
    produce(output, VALUES)
    produce(output, VALUES + 1)
    assert {*tmp_path.iterdir()} == {output, tmp_path / MANIFEST}
    np.testing.assert_array_equal(read(output), VALUES + 1)

    folders = ["vicinal-moved-aside", "vicinal-moved-aside-2"]
    for shift, folder in enumerate(folders, 2):
        (shutil.rmtree if output.is_dir() else Path.unlink)(output)
        write(output, VALUES + shift)
        with pytest.warns(Note, match=f"to .*{folder}.{name}"):
            produce(output, VALUES)
    for shift, folder in enumerate(folders, 2):
        np.testing.assert_array_equal(read(tmp_path / folder / name), VALUES + shift)
    np.testing.assert_array_equal(read(output), VALUES)


@pytest.mark.parametrize(
    ("name", "opened"),
    [
        ("a.tif", tifffile.memmap),
        ("a.npy", lambda path: np.load(path, "r+")),
        ("3.zarr", lambda path: zarr.open_array(path / "0")),
    ],
)
def test_an_output_that_was_corrected_in_place_is_kept(tmp_path, name, opened):
    produce(tmp_path / name, VALUES)
    opened(tmp_path / name)[0, 0] = 9
    with pytest.warns(Note):
        produce(tmp_path / name, VALUES)
    assert FORMATS[name][1](tmp_path / "vicinal-moved-aside" / name)[0, 0] == 9


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"\xff0 a.tif")])
def test_without_its_record_an_output_is_kept_unless_it_is_the_same(tmp_path, damage):
    output = tmp_path / "a.tif"
    produce(output, VALUES)
    damage(tmp_path / MANIFEST)
    produce(output, VALUES)
    produce(output, VALUES + 1)
    assert not (tmp_path / "vicinal-moved-aside").exists()
    damage(tmp_path / MANIFEST)
    with pytest.warns(Note):
        produce(output, VALUES)
    kept = tifffile.imread(tmp_path / "vicinal-moved-aside/a.tif")
    np.testing.assert_array_equal(kept, VALUES + 1)


def test_an_output_is_replaced_in_a_copy_of_its_folder_but_not_in_another(tmp_path):
    produce(tmp_path / "out/a.csv", VALUES)
    shutil.copytree(tmp_path / "out", tmp_path / "copy", copy_function=shutil.copyfile)
    produce(tmp_path / "copy/a.csv", VALUES + 1)
    assert not (tmp_path / "copy/vicinal-moved-aside").exists()
    shutil.copy2(tmp_path / "out/a.csv", tmp_path)
    with pytest.warns(Note):
        produce(tmp_path / "a.csv", VALUES + 1)


def test_a_folder_that_takes_no_manifest_still_gets_its_outputs(tmp_path):
    (tmp_path / MANIFEST).mkdir()
    produce(tmp_path / "a.tif", VALUES)
    with pytest.warns(Note):
        produce(tmp_path / "a.tif", VALUES + 1)


def test_a_link_and_sidecars_move_with_their_file(tmp_path):
    tifffile.imwrite(tmp_path / "painted.tif", VALUES + 1)
    (tmp_path / "a.tif").symlink_to("painted.tif")
    (tmp_path / "a.tif.ovr").touch()
    with pytest.warns(Note):
        produce(tmp_path / "a.tif", VALUES)
    np.testing.assert_array_equal(
        tifffile.imread(tmp_path / "vicinal-moved-aside/a.tif"), VALUES + 1
    )
    assert not (tmp_path / "a.tif.ovr").exists()


def test_practice_data_counts_as_the_users_own(tmp_path):
    with replacing(tmp_path / "a.tif") as draft:
        tifffile.imwrite(draft, VALUES + 1)
    with pytest.warns(Note):
        produce(tmp_path / "a.tif", VALUES)


@pytest.mark.parametrize(
    ("name", "message"), [("o.xlsx", "no sheet holds 60 rows"), ("o.parquet", "needs pyarrow")]
)
def test_an_impossible_table_is_refused_before_the_work(tmp_path, monkeypatch, runs, name, message):
    rows, labels = runs(2, 30, run=5)
    rows.to_csv(tmp_path / "a.csv", index=False)
    model = SequenceLabeler(stages=1).fit(rows, labels)
    monkeypatch.setattr(table_files, "_SHEET_ROWS", 50)
    monkeypatch.setattr(SequencePredictor, "windows", None)
    monkeypatch.setitem(sys.modules, "pyarrow.parquet", None)
    options = PredictOptions(tmp_path / "m", tmp_path / "a.csv")
    with pytest.raises(USERS_ERRORS, match=message):
        label_table(model, options, options.source, tmp_path / "o.csv", tmp_path / name)


@pytest.mark.skipif(os.name == "nt", reason="Windows has no such permissions")
def test_everyone_who_may_write_to_a_folder_may_list_outputs_there(tmp_path):
    tmp_path.chmod(0o775)
    with drafting([tmp_path / "table.csv"]) as (draft,):
        draft.write_text("a")
    assert (tmp_path / MANIFEST).stat().st_mode & 0o777 == 0o664
