import nibabel
import numpy as np
import pytest

from vicinal.io.images.files import ImageReader, write_probabilities


@pytest.mark.parametrize("name", ["p.tif", "p.ome.tif", "p.nii.gz"])
@pytest.mark.parametrize(("shape", "axes"), [((4, 5), None), ((3, 4, 5), None), ((3, 4, 5), "XYZ")])
def test_written_probabilities_read_back_as_maps(tmp_path, name, shape, axes, legend_of):
    nibabel.Nifti1Image(np.zeros(shape, np.uint8), np.eye(4)).to_filename(tmp_path / "image.nii")
    image = ImageReader(axes).frames(tmp_path / "image.nii")[0]
    probabilities = np.random.default_rng(0).random((*shape, 3), np.float32)
    write_probabilities(tmp_path / name, [probabilities], legend_of(range(3)), image)
    maps = ImageReader().maps(tmp_path / name, image)
    assert maps.shape == probabilities.shape
    np.testing.assert_array_equal(maps.read(), probabilities)
