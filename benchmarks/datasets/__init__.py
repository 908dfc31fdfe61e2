"""Data sets, found by their layout."""
