"""The kind of image that a model is for: its axes, channels and spacing."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from vicinal.archive.names import saved_as
from vicinal.errors import InputError
from vicinal.features import Features
from vicinal.labeling.pixels.scaling import ImageScaling
from vicinal.lattice.axes import Axes
from vicinal.lattice.planes import Planes
from vicinal.lattice.raster import MICROMETERS, PixelSize, Raster
from vicinal.lattice.scales import ScaleSpace
from vicinal.settings import number

MOST_CHANNELS = 1024
_PLAIN_AXES = {2: "YX", 3: "ZYX"}


def _looks_like_color(image: Raster) -> bool:
    return len(image.shape) == 3 and image.shape[2] in (3, 4) and image.dtype == np.uint8


def axes_from_mask(image: Raster, mask: Raster, given: str | None) -> Axes:
    """Return the ``given`` axes, or the only ones that fit the mask's shape."""
    ndim, letters = len(mask.shape), given or image.axes
    if letters is None and ndim in _PLAIN_AXES:
        plain = _PLAIN_AXES[ndim]
        fitting = [plain] * (image.shape == mask.shape) + [
            f"{plain[:axis]}C{plain[axis:]}"
            for axis in range(len(image.shape))
            if image.shape[:axis] + image.shape[axis + 1 :] == mask.shape
        ]
        if len(fitting) > 1 and not _looks_like_color(image):
            raise InputError(
                f"{image.name} has shape {image.shape}, so its axes could be "
                f"{' or '.join(fitting)}. Say which with `axes`."
            )
        letters = fitting[-1] if fitting else None
    axes = None if letters is None else Axes.checked(letters, image)
    if axes is None or axes.spatial_shape != mask.shape:
        raise InputError(
            f"{mask.name} has shape {mask.shape}, but {image.name} has "
            f"{axes.spatial_shape if axes else image.shape}. A mask needs one label for each pixel "
            "of its 2-D or 3-D image, and no channel axis."
        )
    return axes


@saved_as("image")
@dataclass(frozen=True, eq=False)
class ImageSchema:
    """The kind of image that a model was fitted to, and how such an image becomes planes.

    ``spacing`` is in the order ZYX. A ``color`` image is RGB.
    Images are resampled to the ``pixel_size``, in that order and in ``unit``, if there is one.
    ``channel_names`` has one for each channel, "" for some, or none at all. A model that
    ``knows_bands`` heeds those and any alpha channel; the first release's don't.
    An ``origin`` is taken off values that lie too far from 0 for float32.
    A model whose training images were all ``gray_as_rgb`` has one channel, but takes any RGB.
    If position is a feature, ``frames`` (2, 3) is the range of the training images' shapes.

    A model without ``scaling`` uses each image's `Moments`, whose range in training is ``levels``.
    With ``absolute``, it also has planes of the intensities as they were before that.
    """

    axes: str
    channels: int
    color: bool
    spacing: tuple[float, ...] | None
    features: list[Features]
    absolute: bool = False
    levels: NDArray | None = None
    channel_names: tuple[str, ...] = ()
    knows_bands: bool = True
    origin: tuple[float, ...] = ()
    scaling: ImageScaling | None = None
    frames: NDArray | None = None
    gray_as_rgb: bool = False
    pixel_size: tuple[float, ...] | None = None
    unit: str | None = None

    def __post_init__(self) -> None:
        measured = 1 if self.color else self.channels
        if (
            (self.levels is not None and self.levels.shape != (2, 2, self.channels))
            or (self.scaling is not None and len(self.scaling.channels) != measured)
            or (self.frames is not None and self.frames.shape != (2, 3))
        ):
            raise ValueError("its levels are inconsistent")
        for values, kind in (self.channel_names, str), (self.origin, float):
            if values and (len(values), {*map(type, values)}) != (self.channels, {kind}):
                raise ValueError("its channels are inconsistent")
        if self.pixel_size is not None:
            steps = [number("A pixel size", step, 1e-30) for step in self.pixel_size]
            if len(steps) != self.ndim or self.unit not in (None, *MICROMETERS):
                raise ValueError("its pixel size is inconsistent")

    @property
    def scale(self) -> PixelSize | None:
        return None if self.pixel_size is None else PixelSize(self.pixel_size, self.unit)

    @property
    def ndim(self) -> int:
        return len(self.axes.replace("C", ""))

    def planes(self, scaled: ScaleSpace) -> list[Planes]:
        return [planes for each in self.features for planes in each._planes(scaled, self.color)]

    def axes_of(self, image: Raster, given: str | None) -> Axes:
        """Return the axes of an image to label, after checking that it suits the model."""
        letters = given or image.axes or self._letters_for(image)
        axes = None if letters is None else Axes.checked(letters, image)
        if axes is None or len(axes.spatial) != self.ndim:
            raise InputError(
                f"{image.name} has shape {image.shape}, but the model is for {self.ndim}-D images "
                f"with the axes {self.axes}. Give an image like those."
            )
        return axes

    def _letters_for(self, image: Raster) -> str | None:
        """Name an image's axes: its channels are where their number is the model's."""
        spatial = self.axes.replace("C", "")
        if len(image.shape) != len(spatial) + 1:
            return spatial if len(image.shape) == len(spatial) else None
        own, last = [self.axes] * ("C" in self.axes), f"{spatial}C"
        others = [last] if _looks_like_color(image) else [last, f"C{spatial}"]
        for letters in own + others:
            if image.shape[letters.index("C")] == self.channels:
                return letters
        return own[0] if own and not _looks_like_color(image) else last


def spacing_of(image: Raster, axes: Axes, given: Any) -> tuple[float, ...] | None:
    """Return the ``given`` spacing, or else the image's own, in the order ZYX."""
    spacing = image.spacing if given is None else given
    if spacing is None:
        return None
    if np.shape(spacing) != (len(axes.spatial),):
        raise InputError(
            f"{image.name} has the spatial axes {axes.spatial}, so spacing needs one number for "
            f"each, not {spacing!r}."
        )
    steps = tuple(number("A spacing", spacing[axis], 1e-30) for axis in axes.order)
    number("The ratio of the spacings", max(steps) / min(steps), 1, 1e6)
    return steps
