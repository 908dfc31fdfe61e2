"""Judge claims from scores."""

from collections.abc import Mapping

import numpy as np
from scipy.stats import rankdata

from benchmarks.thesis.findings import Claim
from benchmarks.thesis.scores import Scores
from vicinal.evaluation import wilcoxon

ALPHA = 0.05


def held_if(condition: bool) -> str:
    return "held" if condition else "didn't hold"


def beats(scores: Mapping[str, Scores], first: str, second: str) -> Claim:
    """Judge a lead: it holds if the pooled score and Wilcoxon's test of the cases both show it."""
    ours, theirs = scores[first], scores[second]
    lead, p_value = ours.headline - theirs.headline, wilcoxon(ours.by_case, theirs.by_case)
    gains = (ours.by_case - theirs.by_case)[ours.by_case != theirs.by_case]
    significant = p_value < ALPHA and np.sign(gains) @ rankdata(np.abs(gains)) > 0
    return Claim(
        f"{first} beats {second}",
        "ahead, not significantly" if lead > 0 and not significant else held_if(lead > 0),
        f"{ours.metric} {lead:+.2f}, wins {(gains > 0).sum()}, losses {(gains < 0).sum()}, "
        f"p = {p_value:.2g}",
    )
