import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from vicinal.errors import InputError
from vicinal.io import catalog
from vicinal.io.catalog import FORMATS, DrawingFormat, ImageFormat, TableFormat
from vicinal.io.images.files import check_format
from vicinal.io.outputs import check_table_name

# In a process of its own, so that the row is there from the start, as one in the source is.
WITH_A_NEW_ROW = """
import json, runpy, sys
import numpy as np
from vicinal.io import catalog

toy = runpy.run_path(sys.argv[1])
row = catalog.ImageFormat("Toy", (".toy",), toy["describe"], toy["write"], widest_labels=np.uint8)
catalog.FORMATS.append(row)
catalog.BY_SUFFIX[".toy"] = row
catalog.IMAGE_SUFFIXES += row.suffixes

from vicinal.cli import main

statuses = []
for command in sys.argv[2:]:
    try:
        main(command.split())
    except SystemExit as stop:
        statuses.append(stop.code)
print(json.dumps(statuses))
"""


def test_a_format_is_one_file_and_one_row(tmp_path, blobs):
    image, mask = blobs(noise=0.05)
    image = (100 + 50 * image).astype(np.uint8)
    for folder, values in ("images", image), ("masks", mask):
        (tmp_path / folder).mkdir()
        np.savetxt(tmp_path / folder / "a.toy", values, "%d")
    Image.fromarray(image).save(tmp_path / "b.png")
    np.save(tmp_path / "series.npy", [image] * 2)
    commands = {
        "fit pixels images masks -o m.vicinal --set stages=1 --set features=Channels": 0,
        "predict m.vicinal images -o labels --probabilities probabilities": 0,
        "predict m.vicinal images/a.toy -o a.tif": 0,
        "predict m.vicinal b.png -o b.toy": 0,
        "predict m.vicinal b.png -o c.toy --probabilities p.toy": 2,
        "predict m.vicinal series.npy -o c.toy --axes TYX": 2,
    }
    script = [sys.executable, "-c", WITH_A_NEW_ROW, Path(__file__).with_name("toy_format.py")]
    run = subprocess.run([*script, *commands], cwd=tmp_path, capture_output=True, text=True)

    assert run.returncode == 0, run.stderr
    assert json.loads(run.stdout.splitlines()[-1]) == [*commands.values()], run.stderr
    assert "Toy holds one 2-D image" in run.stderr
    labels = np.loadtxt(tmp_path / "labels/a.toy")
    assert (labels == mask).mean() > 0.99
    np.testing.assert_array_equal(np.loadtxt(tmp_path / "b.toy"), labels)
    np.testing.assert_array_equal(tifffile.imread(tmp_path / "a.tif"), labels)
    assert tifffile.imread(tmp_path / "probabilities/a.tif").shape == (2, *mask.shape)


def test_no_two_rows_claim_a_suffix():
    by_name = [row for row in FORMATS if not isinstance(row, DrawingFormat)]  # those go by content
    assert all(
        catalog.BY_SUFFIX[suffix.lower()] is row for row in by_name for suffix in row.suffixes
    )


def test_results_for_a_format_that_is_only_read_go_to_another(monkeypatch):
    for row in ImageFormat("Scan", (".scan",), print), TableFormat("Log", (".log",)):
        monkeypatch.setitem(catalog.BY_SUFFIX, row.suffixes[0], row)
    assert [catalog.output_suffix(Path(name)) for name in ("a.scan", "a.log")] == [".tif", ".csv"]
    with pytest.raises(InputError, match=r"End it in \.tif"):
        check_format(Path("b.scan"), Path("a.scan"))
    with pytest.raises(InputError, match=r"End it in \.csv"):
        check_table_name(Path("b.log"))
