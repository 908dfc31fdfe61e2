"""The pixel forest's probabilities, refined by a fully connected conditional random field."""

import numpy as np
from pydensecrf.densecrf import DenseCRF2D
from pydensecrf.utils import create_pairwise_bilateral, unary_from_softmax
from skimage.exposure import rescale_intensity

from benchmarks.methods.pixel_forest import PixelForest

_ITERATIONS = 5
_COLOR_SIGMA = 13
# A class that gets none of 100 votes is unlikely, not impossible.
_PROBABILITY_FLOOR = 1e-3


class ForestCrf(PixelForest):
    """A color kernel of this reach and weight, and a kernel whose sigma and weight are `smoothing`.

    The CRF has one thread.
    """

    def __init__(self, jobs: int, reach: float, weight: float, smoothing: float = 3) -> None:
        super().__init__(jobs)
        self._reach, self._weight, self._smoothing = reach, weight, smoothing

    def _class_codes(self, image: np.ndarray) -> np.ndarray:
        maps = self.class_maps(self._features(image), image)
        height, width, n_classes = maps.shape
        field = DenseCRF2D(width, height, n_classes)
        unary = unary_from_softmax(np.moveaxis(maps, -1, 0), clip=_PROBABILITY_FLOOR)
        field.setUnaryEnergy(np.ascontiguousarray(unary))
        field.addPairwiseGaussian(sxy=self._smoothing, compat=self._smoothing)
        places_and_colors = create_pairwise_bilateral(
            (self._reach, self._reach), _COLOR_SIGMA, _byte_channels(image), chdim=2
        )
        field.addPairwiseEnergy(places_and_colors, compat=self._weight)
        return np.argmax(field.inference(_ITERATIONS), axis=0).reshape(height, width)


def _byte_channels(image: np.ndarray) -> np.ndarray:
    if image.dtype != np.uint8:
        image = rescale_intensity(image, out_range=np.uint8)
    return np.atleast_3d(image)
