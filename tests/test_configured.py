import pytest
from sklearn.base import BaseEstimator, clone

from vicinal.context import Pyramid, Window
from vicinal.settings import Configured


def made_on(base):
    class Part(base):
        def __init__(self, size=1, inner=None, *, flag=False):
            self.size, self.inner, self.flag = size, inner, flag

    return Part


def test_settings_behave_as_scikit_learns():
    found = []
    for kind in map(made_on, (Configured, BaseEstimator)):
        part = clone(kind(2.0, Window(1))).set_params(inner__scales=3, inner=Pyramid(), flag=1)
        found.append((repr(part), repr(sorted(part.get_params().items()))))
        with pytest.raises(ValueError, match="Invalid parameter 'colour'"):
            part.set_params(colour=1)
    assert found[0] == found[1]
