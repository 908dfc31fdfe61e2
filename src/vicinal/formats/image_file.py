"""What every image format tells about a file."""

from dataclasses import dataclass
from typing import Any

from vicinal.lattice.raster import Raster


@dataclass(frozen=True)
class ImageFile(Raster):
    """A `Raster` with the metadata that its output should carry too.

    ``axes`` may hold letters beyond ``ZYXC``, such as T, until `images.open_image` has checked it.

    Attributes
    ----------
    unit : str or None
        The unit of ``spacing``.
    nifti_header : nibabel header or None
        Where the volume lies in the world.
    """

    unit: str | None = None
    nifti_header: Any = None
