"""The former home of `predictor_of`."""

from vicinal.labeling.fitted import predictor_of

__all__ = ["predictor_of"]
