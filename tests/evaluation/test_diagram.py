from io import BytesIO
from itertools import combinations

import numpy as np
import pytest
from matplotlib.figure import Figure

from vicinal.errors import InputError
from vicinal.evaluation.statistics import critical_difference_diagram


def bars(ax):
    return [tuple(line.get_xdata()) for line in ax.lines if line.get_gid() == "joined"]


@pytest.mark.parametrize("seed", range(20))
def test_bars_join_exactly_the_methods_within_the_critical_difference(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(2, 10)
    # Halves give ties, and gaps of exactly the critical difference.
    ranks = rng.integers(2, 2 * n + 1, n) / 2
    difference = rng.integers(1, 8) / 2
    drawn = bars(critical_difference_diagram(dict(enumerate(ranks)), difference))
    for a, b in combinations(sorted(ranks), 2):
        assert any(left <= a and b <= right for left, right in drawn) == (b - a <= difference)
    for one, other in combinations(drawn, 2):
        assert one[0] < other[0] and one[1] < other[1]


def test_each_name_is_led_to_its_rank_on_the_given_axes():
    ax = Figure().add_subplot()
    assert critical_difference_diagram({"c": 2.75, "a": 1.25, "b": 2.0}, 1, ax) is ax
    names = {label.get_position()[1]: label.get_text() for label in ax.get_yticklabels()}
    leaders = [line.get_xydata() for line in ax.lines if len(line.get_xdata()) == 3]
    assert {names[points[-1, 1]]: points[0, 0] for points in leaders} == {
        "a (1.25)": 1.25,
        "b (2.00)": 2.0,
        "c (2.75)": 2.75,
    }


def test_names_are_not_read_as_formulas():
    ax = critical_difference_diagram({"$x^$": 1.2, "_b": 1.8}, 0.5)
    ax.figure.savefig(BytesIO(), format="png")  # As a formula, the first name is a syntax error.
    assert ax.get_yticklabels()[0].get_text() == "$x^$ (1.20)"


@pytest.mark.parametrize(
    ("ranks", "difference", "cause"),
    [
        ({"a": 1}, 1, "two or more"),
        ({"a": 1, "b": np.nan}, 1, "finite"),
        ({"a": 1, "b": 2}, 0, "positive"),
        ({"a": 1, "b": 2}, np.nan, "positive"),
    ],
)
def test_bad_input_is_refused(ranks, difference, cause):
    with pytest.raises(InputError, match=cause):
        critical_difference_diagram(ranks, difference)
