"""The model file: a zip of checked JSON and plain arrays. It knows no estimator. All private."""

from vicinal.archive.container import read_header

__all__ = ["read_header"]
