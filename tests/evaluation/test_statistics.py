from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from vicinal.evaluation import friedman, nemenyi, wilcoxon
from vicinal.evaluation.statistics import holm

# The thesis's Table 3.1: the error, in percent, of eight methods on six problems.
ERRORS = pd.DataFrame(
    [
        [7.0675, 7.5812, 5.9855, 5.8103, 6.1495, 4.5257, 5.4504, 3.4667],
        [1.8067, 2.0831, 1.4826, 0.7825, 1.3146, 0.5199, 0.2834, 0.4065],
        [8.2764, 9.3902, 9.2944, 10.3183, 9.2636, 10.3834, 9.8923, 9.1097],
        [1.8916, 2.4267, 1.6275, 0.9392, 1.7031, 1.1964, 1.4219, 0.0001],
        [9.7971, 12.5310, 9.3519, 9.9028, 9.3307, 9.5689, 8.9304, 9.7452],
        [1.2553, 1.5741, 0.8966, 0.7493, 0.9233, 0.2662, 0.4257, 0.0001],
    ],
    columns=["AdaBoost", "CRF", "SSL 3", "SSL 6", "Pyr 2", "Pyr 4", "MR 2", "MR 4"],
)


def test_the_figures_of_table_3_1():
    result = friedman(ERRORS, higher_is_better=False)
    ranks = [5.83, 7.50, 4.67, 4.67, 4.67, 3.67, 3.00, 2.00]
    assert list(result.mean_ranks.values()) == pytest.approx(ranks, abs=0.005)
    assert result.chi_square == pytest.approx(20.056, abs=0.0005)
    assert result.iman_davenport == pytest.approx(4.570, abs=0.0005)
    assert result.p_value == pytest.approx(stats.f.sf(4.570, 7, 35), rel=0.01)
    pairs = nemenyi(ERRORS, higher_is_better=False)
    assert pairs.critical_difference == pytest.approx(4.286, abs=0.0005)
    assert pairs.different == [("MR 4", "CRF"), ("MR 2", "CRF")]


def test_friedman_equals_scipys_without_ties():
    scores = np.random.default_rng(0).random((9, 4))
    assert friedman(scores).chi_square == pytest.approx(stats.friedmanchisquare(*scores.T)[0])


def test_ties_share_their_rank_and_are_not_corrected_for():
    result = friedman([[1, 1, 0], [2, 1, 0]])
    assert result.mean_ranks == {0: 1.25, 1: 1.75, 2: 3}
    assert result.chi_square == pytest.approx(2 * (1.25**2 + 1.75**2 + 9 - 12))
    assert friedman(np.ones((3, 3)))[:3] == (0, 0, 1)


def test_a_perfect_ranking_has_its_exact_chance():
    result = friedman([[3, 2, 1]] * 4)
    assert result[:3] == (8, np.inf, pytest.approx(1 / 6**3))


def test_wilcoxon_equals_trying_every_sign():
    differences = np.array([0.3, -0.1, 0.7, 0.2, 0.9, -0.4, 0.6])
    ranks = stats.rankdata(abs(differences))
    sums = np.array(list(product([-1, 1], repeat=7))) @ ranks
    expected = np.mean(abs(sums) >= abs(np.sign(differences) @ ranks))
    assert wilcoxon([*differences, 1], [0] * 7 + [1]) == pytest.approx(expected)
    assert wilcoxon([1, 2], [1, 2]) == wilcoxon([1], [2]) == 1


def test_holm():
    adjusted = holm(pd.Series([0.04, 0.01, 0.03, 0.005, 0.9]))
    assert adjusted.tolist() == pytest.approx([0.09, 0.04, 0.09, 0.025, 0.9])


@pytest.mark.parametrize("scores", [[[1, 2]], [[1], [2]], [[1, np.nan], [1, 2]]])
def test_too_few_scores(scores):
    with pytest.raises(ValueError, match="at least two"):
        friedman(scores)


def test_unpaired_scores():
    with pytest.raises(ValueError, match="same units"):
        wilcoxon([1, 2], [1])
