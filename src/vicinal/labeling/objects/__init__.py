"""Numbered objects: the stack finds their zones, and a rater picks among ways to cut them."""
