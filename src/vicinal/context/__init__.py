"""Contexts: how one stage's class maps become the next stage's features."""

from vicinal.context.base import Context
from vicinal.context.guided import Appearance, EdgeAware
from vicinal.context.multiscale import MultiScale, Pyramid, Ridges, Window

__all__ = ["Appearance", "Context", "EdgeAware", "MultiScale", "Pyramid", "Ridges", "Window"]
