import numpy as np
import pytest

from vicinal.io.images.results import Legend


@pytest.fixture(scope="session")
def legend_of():
    return lambda classes: Legend(np.array(classes), 255, {}, {})
