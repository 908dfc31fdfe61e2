"""The experiments of the thesis, on public data."""
