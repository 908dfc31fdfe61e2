"""Goes once its name is imported from `image_file`."""

from vicinal.io.images.image_file import without_alpha

__all__ = ["without_alpha"]
