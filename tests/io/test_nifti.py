import sys

import nibabel
import numpy as np
import pytest

from vicinal.errors import MissingDependencyError
from vicinal.io.images.files import ImageReader, write_labels, write_probabilities

AFFINE = np.array([[0, -2, 0, 9], [1, 0, 0, -4], [0, 0, 3, 7], [0, 0, 0, 1]], float)
VALUES = np.linspace(-5, 5, 4 * 5 * 6).reshape(4, 5, 6)


@pytest.fixture
def scaled_scan(tmp_path):
    nibabel.Nifti1Image(VALUES, AFFINE, dtype=np.int16).to_filename(tmp_path / "scan.nii.gz")
    return (tmp_path / "scan.nii.gz").rename(tmp_path / "scan.NII.GZ")


def test_values_are_scaled_and_spacing_is_in_array_order(scaled_scan):
    image = ImageReader().image(scaled_scan)
    assert (image.axes, image.spacing, image.dtype) == ("ZYX", (1, 2, 3), np.float32)
    np.testing.assert_allclose(image.read(), VALUES, atol=1e-3)


@pytest.mark.parametrize(("extra", "axes"), [((1,), "ZYX"), ((2,), "ZYXC"), ((1, 3), "ZYXC")])
def test_a_fourth_axis_is_channels(tmp_path, extra, axes):
    nibabel.Nifti1Image(np.zeros((4, 5, 6, *extra)), AFFINE).to_filename(tmp_path / "a.nii")
    image = ImageReader().image(tmp_path / "a.nii")
    assert (image.axes, image.read().shape) == (axes, image.shape)


def test_output_keeps_the_affine_but_not_the_scaling(tmp_path, scaled_scan, legend_of):
    source, labels = ImageReader().image(scaled_scan), (VALUES > 0) * 7
    probabilities = np.stack([VALUES < 0, VALUES > 0], axis=-1).astype(np.float32)
    write_labels(tmp_path / "labels.nii.gz", [labels], legend_of(np.array([0, 7])), source)
    write_probabilities(tmp_path / "p.nii", [probabilities], legend_of([0, 7]), source)
    for name, expected in [("labels.nii.gz", labels), ("p.nii", probabilities)]:
        written = nibabel.load(tmp_path / name)
        np.testing.assert_array_equal(written.affine, AFFINE)
        np.testing.assert_array_equal(written.dataobj, expected)


def test_without_nibabel_the_message_names_the_extra(scaled_scan, monkeypatch):
    monkeypatch.setitem(sys.modules, "nibabel", None)
    with pytest.raises(MissingDependencyError, match=r"scan\.NII\.GZ.*\[nifti\]"):
        ImageReader().image(scaled_scan)
