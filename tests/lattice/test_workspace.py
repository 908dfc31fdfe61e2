import weakref

import numpy as np

from vicinal.lattice import workspace


def test_an_array_that_is_set_aside_is_let_go_and_comes_back_whole(monkeypatch):
    monkeypatch.setattr(workspace, "_SET_ASIDE", 16)
    values = np.arange(24, dtype=np.float32).reshape(4, 6).T.copy(order="F")
    expected, held = values.copy(), weakref.ref(values)
    with workspace.workspace(1) as work:
        take_back = work.set_aside(values)
        del values
        assert held() is None
        np.testing.assert_array_equal(take_back(), expected, strict=True)
