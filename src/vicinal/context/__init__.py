"""Contexts: how one stage's class maps become the next stage's features."""

from vicinal.context.appearance import Appearance
from vicinal.context.base import Context
from vicinal.context.edge_aware import EdgeAware
from vicinal.context.multiscale import MultiScale, Pyramid, Window
from vicinal.context.ridges import Ridges

__all__ = ["Appearance", "Context", "EdgeAware", "MultiScale", "Pyramid", "Ridges", "Window"]
