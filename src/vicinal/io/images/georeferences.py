"""Goes once `to_ground` is imported from `image_file`."""

from vicinal.io.images.image_file import to_ground

__all__ = ["to_ground"]
