import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from vicinal.context import MultiScale, Window
from vicinal.features import FilterBank, Position
from vicinal.lattice.geometry import Geometry, whole
from vicinal.lattice.planes import Quantizer, all_taps, space_of
from vicinal.lattice.workspace import workspace
from vicinal.stack.augmentation import Symmetry, can_turn, symmetries, turned


def layout_of(image):
    space = space_of(image)
    return [
        *FilterBank([1, 4])._planes(space, False),
        *Position()._planes(space, False),
        *MultiScale(scales=3)._planes(space, space),
    ]


def byte_taps(image, quantizers):
    layout = [p.quantized(q) for p, q in zip(layout_of(image), quantizers, strict=True)]
    return layout, all_taps(layout, layout[0].field.shape, image.ndim - 1)


@pytest.mark.parametrize("shape", [(32, 40), (16, 24, 20)])
def test_turning_the_taps_equals_turning_the_image(shape):
    image = gaussian_filter(np.random.default_rng(0).normal(size=(*shape, 2)), 1) * 5
    ndim, quantizers = len(shape), []
    with workspace(1) as work:
        for planes in layout_of(image):
            planes.field.prepare(work)
            values = planes.field.read(whole(planes.field.shape))
            quantizers.append(Quantizer.fit(values.reshape(len(values), -1), tabular=False))
    layout, taps = byte_taps(image, quantizers)

    for turn in symmetries([Geometry(ndim)])["mirroring and rotation"][:: ndim * 2 - 3]:

        def turn_array(array, turn=turn):
            moved = array.transpose(*(axis - 3 + ndim for axis in turn.axes[-ndim:]), ndim)
            return moved[tuple(slice(None, None, sign) for sign in turn.signs[-ndim:])]

        expected = byte_taps(turn_array(image), quantizers)[1].reshape(-1, taps.shape[-1])
        ours = turned(turn_array(taps).reshape(expected.shape).T, layout, [turn, turn]).T
        assert np.abs(ours.astype(int) - expected).mean(axis=0).max() < 2  # of 255


def test_only_true_symmetries_are_offered():
    assert len(symmetries([Geometry(3)])["mirroring and rotation"]) == 48
    assert len(symmetries([Geometry.of(3, (5, 1, 1))])["mirroring and rotation"]) == 16
    space = space_of(np.zeros((5, 5, 1)))
    lopsided = Window(displacements=[[0, 1]])._planes(space, space)
    assert not can_turn(lopsided, [Symmetry(signs=(1, 1, -1))])
