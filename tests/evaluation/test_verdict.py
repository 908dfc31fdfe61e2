from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from vicinal.evaluation.cross_validation import MethodResult, tabulate


def verdict_on(**methods):
    """Each method is its pooled score and its scores by image."""
    records = {
        name: MethodResult(
            SimpleNamespace(kind="pixels", metric="mean IoU", stage_scores=[pooled]),
            0,
            pd.Series(by_image),
            0,
            0,
        )
        for name, (pooled, by_image) in methods.items()
    }
    return " ".join(tabulate(records, {}, "ours", "", "image").verdict)


LOW, HIGH = np.full(12, 0.5), np.linspace(0.6, 0.8, 12)


def test_a_win_and_a_loss():
    said = verdict_on(ours=(0.7, HIGH), weak=(0.5, LOW), strong=(0.8, HIGH * 1.1))
    assert said == (
        "ours loses: strong has the best mean IoU, 0.8000 against 0.7000. "
        "ours is significantly worse than strong. ours is significantly better than weak."
    )


def test_a_lead_within_chance():
    said = verdict_on(ours=(0.71, HIGH), close=(0.7, HIGH * np.resize([1.01, 0.99], 12)))
    assert "doesn't differ significantly from close" in said
    assert "better" not in said


@pytest.mark.parametrize("pooled, ours, theirs", [(0.9, LOW, HIGH), (0.1, HIGH, LOW)])
def test_no_winner_if_pooled_score_and_ranks_disagree(pooled, ours, theirs):
    said = verdict_on(ours=(pooled, ours), other=(0.5, theirs))
    assert "mixed" in said
    assert "significantly" not in said
    assert "ours has the best" not in said


@pytest.mark.parametrize("n_rivals, needed", [(1, 6), (4, 8), (8, 9)])
def test_too_few_means_that_winning_everywhere_would_not_be_significant(n_rivals, needed):
    def with_images(count):
        rivals = {f"rival {i}": (0.5, LOW[:count]) for i in range(n_rivals)}
        return verdict_on(ours=(0.7, HIGH[:count]), **rivals)

    assert f"too few images for a test to tell the methods apart: {needed - 1}," in with_images(
        needed - 1
    )
    assert "significantly" not in with_images(needed - 1)
    assert "significantly better" in with_images(needed)


def test_a_tie_and_no_rival():
    assert "share the best" in verdict_on(ours=(0.7, HIGH), twin=(0.7, HIGH))
    assert "nothing to compare" in verdict_on(ours=(0.7, HIGH))
