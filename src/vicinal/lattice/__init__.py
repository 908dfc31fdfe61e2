"""Axes, fields, planes, taps and tiles: what the stack computes on. All private."""
