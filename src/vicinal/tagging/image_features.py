"""Images of any size and type as rows of features."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import single_threaded_libraries, workspace
from vicinal.runtime import threads_of
from vicinal.settings import choice, whole_number
from vicinal.tagging.descriptors import leading_factor, multiscale
from vicinal.tagging.pictures import as_image, opaque_planes

_BATCH = 16  # images to draw at once from an iterator, for each thread


@saved_as("KroneckerFeatures")
class KroneckerFeatures(TransformerMixin, BaseEstimator):
    """Describe each image by one vector, made from its Kronecker decomposition.

    The transformer learns nothing, so an image's features never depend on the other images.

    Parameters
    ----------
    method : {"multiscale", "leading"}, default="multiscale"
        "multiscale" describes texture by all terms at four scales, and adds the coarse layout of
        edges and color. Its 6,012 columns are weighted for Euclidean distance, so don't
        standardize them. "leading" is the paper's descriptor, the pattern B of the first term; its
        handling of color and of mixed sizes is a reconstruction.
    size : int, default=12
        The side of B for "leading", which gives ``3 * size**2`` features. A shorter side of an
        image is stretched to it. "multiscale" doesn't use it.
    n_jobs : int or None, default=None
        Threads; None means all cores. The features don't depend on it.

    Notes
    -----
    An image is (height, width), or (height, width, channels) with gray, gray and alpha, RGB or
    RGBA; or a `Raster`, whose ``axes`` may give another order. Transparent pixels show white, and
    missing ones (NaN, infinite or masked) take their channel's mean. White is 255 for uint8. For
    other types it is the first of 1, 255, 4095 and 65535 that is at least half the image's
    largest magnitude, or else that magnitude.

    Examples
    --------
    >>> import numpy as np
    >>> images = [np.eye(40), np.zeros((30, 50, 3), np.uint8)]
    >>> KroneckerFeatures("leading", size=4).transform(images).shape
    (2, 48)
    """

    def __init__(
        self, method: str = "multiscale", *, size: int = 12, n_jobs: int | None = None
    ) -> None:
        self.method = method
        self.size = size
        self.n_jobs = n_jobs

    def fit(self, X: Iterable[Any], y: Any = None) -> Self:
        """Check the settings. No image is read."""
        self._descriptor()
        threads_of(self.n_jobs)
        return self

    def transform(self, X: Iterable[Any]) -> NDArray[np.float32]:
        """Describe the images, reading one at a time in each thread.

        Parameters
        ----------
        X : iterable of arrays or Rasters, or array of shape (n_images, height, width[, channels])

        Returns
        -------
        ndarray of float32, of shape (n_images, n_features)
        """
        return described(X, self._descriptor(), self.n_jobs)

    def _descriptor(self) -> Callable[[NDArray], NDArray]:
        size = whole_number("size", self.size, 1, 256)
        if choice("method", self.method, ("multiscale", "leading")) == "leading":
            return partial(leading_factor, size=size)
        return multiscale

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = False
        tags.input_tags.two_d_array = False
        tags.input_tags.three_d_array = tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags


def described(X: Any, descriptor: Callable[[NDArray], NDArray], n_jobs: int | None) -> NDArray:
    """Return a row for each image, which the ``descriptor`` makes of its `opaque_planes`."""

    def describe(image: Raster) -> NDArray:
        return descriptor(opaque_planes(image)).astype(np.float32)

    rows: list[NDArray] = []
    with workspace(threads_of(n_jobs)) as work, single_threaded_libraries():
        for batch in _batches(X, _BATCH * work.threads):
            rows += work.map(describe, batch, "Describing images")
    if not rows:
        raise InputError("There are no images to describe. Give at least one.")
    return np.stack(rows)


def _batches(images: Any, size: int) -> Iterator[list[Raster]]:
    """Yield what is in memory already as one batch, and anything else ``size`` at a time."""
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_image = len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 4)
    if is_one_image or isinstance(images, str) or not isinstance(images, Iterable):
        given = f"one array of shape {shape}" if shape else f"a {type(images).__name__}"
        raise InputError(f"Expected a list of images, not {given}. Put a single image in a list.")
    rasters = (as_image(image, f"Image {index}") for index, image in enumerate(images))
    step = None if isinstance(images, Sequence | np.ndarray) else size
    while batch := list(islice(rasters, step)):
        yield batch
