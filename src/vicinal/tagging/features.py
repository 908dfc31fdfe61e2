"""Turns what a tagger is given, images or the rows of a table, into rows of numbers."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import KW_ONLY, dataclass
from functools import partial
from itertools import islice
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.utils import Tags

from vicinal.archive.names import saved_as
from vicinal.deep.backbone import Backbone
from vicinal.errors import InputError
from vicinal.features.tables import UNSEEN, TableSchema, as_frame
from vicinal.lattice.raster import Raster
from vicinal.lattice.workspace import single_threaded_libraries, workspace
from vicinal.settings import choice, threads_of, whole_number
from vicinal.spelling import without_markers
from vicinal.tagging.kronecker import leading_factor, multiscale
from vicinal.tagging.pictures import as_pictures, as_rasters, opaque_planes

_BATCH = 16  # images to draw at once from an iterator, for each thread
_COMMONEST = 200  # this many categories of a column get a flag, however rare they are
_MOST_CATEGORIES = 5000
_MOST_CELLS = 2**26  # of one column's flags
_MISSING = -2  # the code of a missing category
_TOKENS = (16, 16)  # a backbone sees every image at this many tokens


@saved_as("KroneckerFeatures")
@dataclass(eq=False, repr=False)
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

    method: str = "multiscale"
    _: KW_ONLY
    size: int = 12
    n_jobs: int | None = None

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
        return _describe(X, self._descriptor(), self.n_jobs)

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


@saved_as("tagged items")
@dataclass(frozen=True, eq=False)
class ItemEncoder:
    """Makes rows of images, with ``features`` or a ``backbone``, or of the rows of a ``table``.

    ``flagged`` lists, for each categorical column, the codes that get a column of zeros and ones.
    Older files lack it, and flag the commonest categories. ``stains`` is as for `as_pictures`.
    """

    features: KroneckerFeatures | None
    table: TableSchema | None
    flagged: list[NDArray | None] | None = None
    backbone: Backbone | None = None
    stains: int | None = None

    @classmethod
    def of_table(cls, X: Any) -> Self:
        frame = as_frame(X)
        if 0 in frame.shape:
            raise InputError("The table has no rows, or no feature columns.")
        table = TableSchema.fit(frame, list(frame.columns), isinstance(X, pd.DataFrame))
        columns = zip(table.values(frame), table.is_numeric, strict=True)
        return cls(None, table, [None if numeric else _codes_to_flag(x) for x, numeric in columns])

    def rows(self, X: Any, n_jobs: int | None, missing: Collection[str] = ()) -> NDArray:
        """Return float32 (n, d). A category is a column of zeros and ones."""
        if are_images(X) != (self.table is None):
            wanted = "a list of images" if self.table is None else "a table of features"
            raise InputError(f"This model was fitted to {wanted}. Give it one, also for one item.")
        if self.table is None:
            pictures = as_pictures(X, self.stains)
            return np.hstack([self._image_rows(each, n_jobs) for each in pictures])
        frame, columns = as_frame(X), self.table.columns
        if not (self.table.named and frame is X):
            if frame.shape[1] != len(columns):
                raise InputError(
                    f"X has {frame.shape[1]} columns, but the model takes {len(columns)}."
                )
            frame = frame.set_axis(columns, axis=1)
        frame = without_markers(frame, missing, columns)
        flagged = self._flagged(self.table)
        blocks = [
            values[None] if codes is None else np.nan_to_num(values, nan=_MISSING) == codes[:, None]
            for values, codes in zip(self.table.values(frame, UNSEEN), flagged, strict=True)
        ]
        return np.concatenate(blocks, dtype=np.float32).T

    def _image_rows(self, pictures: Any, n_jobs: int | None) -> NDArray:
        if self.backbone is not None:
            return _describe(pictures, partial(_backbone_summary, self.backbone), n_jobs)
        return clone(self.features).set_params(n_jobs=n_jobs).transform(pictures)

    def numeric_columns(self) -> list[Any]:
        """Name each column of a table's `rows`, with None for a category's. Images have none."""
        if self.table is None:
            return []
        names = []
        for name, codes in zip(self.table.columns, self._flagged(self.table), strict=True):
            names += [name] if codes is None else [None] * len(codes)
        return names

    def _flagged(self, table: TableSchema) -> list[NDArray | None]:
        return self.flagged or [
            None if names is None else np.arange(len(names[:_COMMONEST]))
            for names in table.categories
        ]


def are_images(X: Any) -> bool:
    if isinstance(X, list | tuple):
        if not X:
            raise InputError("The list of items is empty.")
        if isinstance(X[0], str) or hasattr(X[0], "__fspath__"):
            raise InputError("The items are paths. Read the images, or use the vicinal command.")
        return len(getattr(X[0], "shape", None) or np.shape(X[0])) > 1
    return getattr(X, "ndim", 2) > 2


def _describe(images: Any, descriptor: Callable[[NDArray], NDArray], n_jobs: int | None) -> NDArray:
    """Return a row for each image, which the ``descriptor`` makes of its `opaque_planes`."""

    def describe(image: Raster) -> NDArray:
        return descriptor(opaque_planes(image)).astype(np.float32)

    threads = threads_of(n_jobs)
    shape: tuple[int, ...] = getattr(images, "shape", ())
    is_one_image = len(shape) == 2 or (len(shape) == 3 and shape[2] in (3, 4) and shape[1] > 4)
    if is_one_image or isinstance(images, str) or not isinstance(images, Iterable):
        given = f"one array of shape {shape}" if shape else f"a {type(images).__name__}"
        raise InputError(f"Expected a list of images, not {given}. Put a single image in a list.")
    rasters, rows = as_rasters(images), []
    with workspace(threads) as work, single_threaded_libraries():
        # What is in memory already is one batch.
        size = None if isinstance(images, Sequence | np.ndarray) else _BATCH * work.threads
        while batch := list(islice(rasters, size)):
            rows += work.map(describe, batch, "Describing images")
    if not rows:
        raise InputError("There are no images to describe. Give at least one.")
    return np.stack(rows)


def _backbone_summary(backbone: Backbone, planes: NDArray) -> NDArray:
    return backbone.summary(np.broadcast_to(planes.clip(0, 1), (3, *planes.shape[1:])), _TOKENS)


def _codes_to_flag(codes: NDArray) -> NDArray:
    """Choose the common codes. Flags for an identifier would only drown the other columns."""
    missing = np.isnan(codes)
    counts = np.bincount(codes[~missing].astype(int))
    repeated = min((counts > 1).sum(), _MOST_CATEGORIES, _MOST_CELLS // len(codes))
    chosen = np.arange(len(counts))[: max(repeated, _COMMONEST)]
    return np.append(chosen, _MISSING) if missing.any() else chosen
