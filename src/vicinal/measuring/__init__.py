"""Turns a label image into a table of its objects. To add a measurement, see `columns`."""
