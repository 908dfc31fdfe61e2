"""The model file: a zip of checked JSON and plain arrays. It knows no estimator."""

from vicinal.archive.container import read_header

__all__ = ["read_header"]
