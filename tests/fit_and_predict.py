"""Fits and predicts once through the command line, for `make test-lowest`.

It needs no test runner, and uses the fewest kernels, since they are compiled afresh.
"""

from contextlib import chdir
from math import isqrt
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import tifffile

from vicinal.cli import main
from vicinal.io.images.image_file import READ_WHOLE


def run(command):
    try:
        main(command.split())
    except SystemExit as stop:
        assert stop.code == 0, command


def stripes(side):
    return np.tile(np.arange(side) // 8 % 2, (side, 1)).astype(np.uint8)


def label_a_tiff_that_is_read_in_windows():
    tifffile.imwrite("image.tif", 100.0 * stripes(64))
    tifffile.imwrite("mask.tif", stripes(64))
    run("fit pixels image.tif mask.tif -o pixels.vicinal --set stages=1 --set features=Channels")
    truth = stripes(isqrt(READ_WHOLE // 8) + 1)
    tifffile.imwrite("large.tif", 100.0 * truth, tile=(512, 512), compression="zstd")
    run("predict pixels.vicinal large.tif -o labels.tif")
    np.testing.assert_array_equal(tifffile.imread("labels.tif"), truth)


def label_a_table():
    table = pd.DataFrame({"x": stripes(400)[0]}).assign(label=lambda t: t.x.map({0: "a", 1: "b"}))
    table.to_csv("table.csv", index=False)
    run("fit sequences table.csv --label label -o rows.vicinal --set stages=1")
    run("predict rows.vicinal table.csv -o labels.csv")
    np.testing.assert_array_equal(pd.read_csv("labels.csv").predicted, table.label)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, chdir(folder):
        label_a_tiff_that_is_read_in_windows()
        label_a_table()
