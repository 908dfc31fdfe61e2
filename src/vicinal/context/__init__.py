"""Contexts: how one stage's class maps become the next stage's features."""

from vicinal.context._base import Context
from vicinal.context._multiscale import MultiScale, Pyramid, Window

__all__ = ["Context", "MultiScale", "Pyramid", "Window"]
