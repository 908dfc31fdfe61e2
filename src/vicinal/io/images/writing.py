"""Goes once its names are imported from `opening`."""

from vicinal.io.images.opening import check_format, check_labels, write_labels, write_probabilities

__all__ = ["check_format", "check_labels", "write_labels", "write_probabilities"]
