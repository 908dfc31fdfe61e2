"""Contexts: how one stage's class maps become the next stage's features.

To add one, write a `BuiltInContext` like `Ridges` in multiscale.py: its fields are its settings,
`_planes` lays out its `Planes`, and `reach` says how far it looks. Give it a name in model files
with `saved_as`, and list it below, which also lets ``--set context=`` name it. A context outside of
this package only needs `Context.transform`, as examples/own_context.py shows. The default contexts
are listed in stack/defaults.py.
"""

from vicinal.context.base import Context
from vicinal.context.guided import Appearance, EdgeAware
from vicinal.context.multiscale import MultiScale, Pyramid, Ridges, Window

__all__ = ["Appearance", "Context", "EdgeAware", "MultiScale", "Pyramid", "Ridges", "Window"]
