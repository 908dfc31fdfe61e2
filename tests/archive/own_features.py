"""A user's features that hold a fitted labeler, as in the fixture ``format2/nested``."""

from vicinal.features import Features


class Stacked(Features):
    halo = 8

    def __init__(self, inner=None):
        self.inner = inner

    def __sklearn_clone__(self):
        return self

    def transform(self, image):
        return self.inner.predict_proba(image[..., 0])
