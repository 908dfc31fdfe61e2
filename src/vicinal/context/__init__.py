"""Contexts: how one stage's class maps become the next stage's features."""

from vicinal.context._appearance import Appearance
from vicinal.context._base import Context
from vicinal.context._edge_aware import EdgeAware
from vicinal.context._multiscale import MultiScale, Pyramid, Window
from vicinal.context._ridges import Ridges

__all__ = ["Appearance", "Context", "EdgeAware", "MultiScale", "Pyramid", "Ridges", "Window"]
