"""Multi-scale stacked sequential learning. Read `fit` first, and then `predict`."""
