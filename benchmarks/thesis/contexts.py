"""The multi-scale contexts against the base classifier, a CRF and a plain window."""

from collections.abc import Iterator
from typing import Any

from benchmarks.thesis.findings import Findings
from benchmarks.thesis.scores import rows_of
from benchmarks.thesis.tasks import PixelTask, SequenceTask, Task
from benchmarks.thesis.verdicts import beats
from vicinal.baselines import GraphCut, LinearChainCRF
from vicinal.context import MultiScale, Pyramid, Window
from vicinal.evaluation import friedman, nemenyi

# Pairs of γ and S. Each with γ = 4 reaches as far as one with γ = 2.
_SWEEP = ((2, 2), (2, 3), (2, 5), (2, 7), (4, 2), (4, 3), (4, 4))


def multi_resolution(gamma: int, scales: int, first_scale: int = 1) -> MultiScale:
    return MultiScale(gamma, scales, blur=1, first_scale=first_scale, exact=True)


def run(email: SequenceTask, horses: PixelTask) -> Iterator[Findings]:
    crfs = {
        "CRF": LinearChainCRF(radius=0, **email.layout),
        "CRF on three lines": LinearChainCRF(radius=1, **email.layout),
    }
    # The columns of the thesis's Table 3.1.
    yield _ranked(email, crfs, radii=(3, 6), scalings=((2, 2), (4, 4)))
    yield _ranked(horses, {"CRF": GraphCut(horses.labeler())}, radii=(3,), scalings=((2, 7),))


def sweep(email: SequenceTask) -> Iterator[Findings]:
    contexts = {f"γ = {gamma}, S = {s}": multi_resolution(gamma, s) for gamma, s in _SWEEP}
    scores = {name: email.stages(context=each)[-1] for name, each in contexts.items()}
    rows = {
        name: {"reach": int(each.reach()), "columns a map": each.n_features(1)}
        | scores[name].figures
        for name, each in contexts.items()
    }
    claims = [
        beats(scores, "γ = 2, S = 7", "γ = 2, S = 2"),
        beats(scores, "γ = 4, S = 4", "γ = 4, S = 2"),
    ]
    yield Findings(f"Sweep on {email.name}", rows, claims)


def _ranked(
    task: Task,
    crfs: dict[str, Any],
    radii: tuple[int, ...],
    scalings: tuple[tuple[int, int], ...],
) -> Findings:
    """Rank the methods, and set the last multi-resolution context against each of the others."""
    contexts = {
        **{f"SSL, W = {radius}": Window(radius) for radius in radii},
        **{f"Pyramid {pair}": Pyramid(*pair, blur=1) for pair in scalings},
        **{f"Multi-resolution {pair}": multi_resolution(*pair) for pair in scalings},
    }
    *_, ours = contexts
    scores = {
        "AdaBoost": task.stages(context=contexts[ours])[0],
        **{name: task.test(task.fit(crf)) for name, crf in crfs.items()},
        **{name: task.stages(context=context)[-1] for name, context in contexts.items()},
    }
    by_case = {name: each.by_case for name, each in scores.items()}
    overall, critical = friedman(by_case), nemenyi(by_case).critical_difference
    rows = {
        name: row | {"mean rank": overall.mean_ranks[name]} for name, row in rows_of(scores).items()
    }
    note = (
        f"Ranks of {scores[ours].metric} on {len(by_case[ours])} cases: Friedman's χ² = "
        f"{overall.chi_square:.1f}, Iman–Davenport's F = {overall.iman_davenport:.1f}, p = "
        f"{overall.p_value:.2g}; Nemenyi's critical difference is {critical:.2f}."
    )
    claims = [beats(scores, ours, name) for name in scores if name != ours]
    return Findings(f"Contexts on {task.name}", rows, claims, [note])
