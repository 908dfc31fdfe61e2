"""Numbered objects: the stack finds their zones, and a judge picks among ways to cut them."""
