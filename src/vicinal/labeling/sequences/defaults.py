"""What a `SequenceLabeler` chooses for its learners and contexts, and within a lookahead."""

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import partial
from numbers import Number
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from vicinal.context import Context, MultiScale, Window
from vicinal.context.multiscale import Trailing
from vicinal.errors import InputError
from vicinal.features.tables import TableSchema
from vicinal.labeling.fitted import stack_settings
from vicinal.labeling.sequences.rows import Arrangement
from vicinal.labeling.sequences.scenes import WIDEST, SequenceSchema
from vicinal.learners.boosting import Boosting
from vicinal.settings import is_auto, whole_number
from vicinal.stack.defaults import Defaults, paper_defaults
from vicinal.stack.settings import StackSettings
from vicinal.stack.stages.blend import BlendLearner
from vicinal.stack.stages.boosted import BoostedLearner
from vicinal.stack.stages.linear import LinearLearner, Pattern
from vicinal.stack.stages.taps import BaggedLearner
from vicinal.stack.training import StageLearner

# What the default trees try: rows each way, the sigmas of local means, and that of the baseline.
NEIGHBORHOOD: tuple[int, tuple[float, ...], float | None] = 3, (2, 8), 128
# The share of the error that these must remove in their trial. They tie a model to the levels of
# its training data, so a narrow win isn't enough.
_MARGINS = {"local means": 0.02}
_FEW_VALUES = 16
_WORDS_AROUND = 2
_SYMBOLS, _FEW_SYMBOLS = 64, 8  # levels, up to which runs of three and of four recur often enough
_FEW_COLUMNS = 4
_LIVE_STAGES = 2  # Each further one would shorten the others' view.
_MOST_FOR_FEATURES = 3  # of a lookahead's rows


@dataclass(frozen=True)
class Lookahead:
    """How a live model shares out the later rows that it may see.

    An epoch's ``windows`` look so many rows ahead. The ``features``, and the ``context`` of each
    of the later ``stages``, count in epochs if there are any. The views of all of them add up.
    """

    windows: int
    features: int
    context: int
    stages: int


def lookahead_of(
    setting: Any, arranged: Arrangement, epoch: int, stack: StackSettings
) -> Lookahead | None:
    """Read the setting ``lookahead``, for a model whose epochs have so many rows."""
    if setting is None:
        return None
    check_live(stack)
    if not is_auto(stack.context):
        raise InputError("With a lookahead, leave `context` at 'auto': the others see ahead.")
    if isinstance(setting, Number):
        rows = whole_number("lookahead, in rows,", setting, 0)
    else:
        seconds = arranged.seconds("lookahead", setting, of_signal=True)
        rows = int(seconds / arranged.step.mean + 1e-6)
    stages = len(stack.classifier) if isinstance(stack.classifier, list | tuple) else _LIVE_STAGES
    stages = stages if is_auto(stack.stages) else whole_number("stages", stack.stages, 1)
    windows = min(rows, 2 * epoch) if epoch > 1 else 0
    left = (rows - windows) // epoch
    context = (left - min(-(-left // 2), _MOST_FOR_FEATURES)) // max(stages - 1, 1)
    return Lookahead(windows, left - context * (stages - 1), context, stages)


def check_live(stack: StackSettings) -> None:
    if stack.cut_weight() or stack.shifts is not None:
        raise InputError("graph_cut and shifts see ahead, so they don't go with a lookahead.")


def are_measurements(values: NDArray, is_numeric: NDArray) -> bool:
    """Tell columns (n_columns, n) that are mostly continuous from flags, counts and categories."""
    varied = sum(len(pd.unique(column)) > _FEW_VALUES for column in values[is_numeric])
    return varied > len(values) * 2 / 3


def sequence_defaults(model: Any, schema: SequenceSchema, arranged: Arrangement) -> Defaults:
    """Return the defaults for a `SequenceLabeler`'s settings, and the schema that it has chosen."""
    settings, words = stack_settings(model), model.words
    live = lookahead_of(model.lookahead, arranged, schema.epoch, settings)
    step = schema.epoch * arranged.step.mean if schema.epochs else arranged.step.median
    reach = None if model.reach is None else arranged.distance("reach", model.reach) / step
    context: Context = Trailing(live.context) if live else MultiScale(radius=2)
    if settings.as_published:
        paper = paper_defaults(reach)
        return replace(paper, contexts=[context], most_stages=live.stages) if live else paper
    if words is not None and reach is None:
        # A word's own class map would only repeat what its spelling says, and mislead.
        last = min(_WORDS_AROUND, live.context) if live else _WORDS_AROUND
        context = Window(displacements=[by for by in range(-_WORDS_AROUND, last + 1) if by])
    behind = WIDEST if is_auto(model.neighbors) else model.neighbors
    ahead = min(behind, live.features) if live else behind
    patterns = [
        pattern
        for pattern in _patterns(schema.features, words)
        if all(-behind <= by <= ahead for _, by in pattern)
    ]
    learner = partial(_learner, schema, patterns, words is None)
    defaults = Defaults([context], learner, on_trial=bool(schema.sigmas), reach=reach)
    return replace(defaults, most_stages=live.stages) if live else defaults


def _learner(
    schema: SequenceSchema, patterns: list[Pattern], has_trees: bool, seed: int, stage: int
) -> StageLearner:
    if not has_trees:
        return LinearLearner(patterns)
    trees = Boosting(seed, 300, 15_000, thresholds="exact")
    if schema.continuous:
        # Measurements differ from one subject to the next; small, very random trees carry over.
        trees = Boosting(
            seed, 250, 8_000, pace=16, leaves=16, breadth=1.5, thresholds="global", fold_effort=1
        )
    if patterns:
        # Of the categories' many planes, a class may have only one, which its trees must see.
        trees = replace(trees, breadth=6)
    members = [BoostedLearner(trees, _MARGINS if schema.sigmas else None), LinearLearner(patterns)]
    if schema.continuous and not stage:
        members.append(BaggedLearner(seed))
    return BlendLearner(*members)


def _patterns(table: TableSchema, words: Hashable | None) -> list[Pattern]:
    """List the categorical columns, at offsets, whose levels the linear learner sees together."""
    pairs = zip(table.columns, table.categories, strict=True)
    sizes = {name: len(known) for name, known in pairs if known is not None}
    spelling = {
        str(name).removeprefix(f"{words}: "): column
        for column, name in enumerate(sizes)
        if words is not None and str(name).startswith(f"{words}: ")
    }
    found: list[Pattern] = [[(column, 0)] for column in range(len(sizes))]
    others = [(c, size) for c, size in enumerate(sizes.values()) if c not in spelling.values()]
    for column, size in others:
        is_symbol = size <= _SYMBOLS and len(others) <= _FEW_COLUMNS
        reach = WIDEST if is_symbol else 2
        found += [[(column, by)] for by in range(-reach, reach + 1) if by]
        longest = (4 if size <= _FEW_SYMBOLS else 3) if is_symbol else 1
        for length in range(2, longest + 1):
            found += [[(column, s + by) for by in range(length)] for s in range(-length, 2)]
    if spelling:
        lower, shape = spelling["lower case"], spelling["shape"]
        singles = lower, shape, spelling["last 2"], spelling["last 3"]
        for by in (-1, 1):
            found += [[(each, by)] for each in singles]
            found += [[(lower, 2 * by)], [(lower, 0), (lower, by)], [(shape, 0), (shape, by)]]
    return found
