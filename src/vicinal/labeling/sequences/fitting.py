"""From a table, its labels and a `SequenceLabeler`'s settings to a fitted stack."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import column_or_1d

from vicinal.context import Context, MultiScale, Window
from vicinal.context.multiscale import Trailing
from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.features.tables import UNSEEN, TableSchema
from vicinal.labeling.sequences.epochs import LONG_EPOCH, Epochs, rows_of_an_epoch
from vicinal.labeling.sequences.movement import Movement, Stretch, chosen_movement, pieces_to_try
from vicinal.labeling.sequences.rows import Arrangement, Rows, Timing, stretches
from vicinal.labeling.sequences.script import follow_a_script, reordered, with_copies
from vicinal.labeling.sequences.series import (
    WIDEST,
    SequenceScene,
    SeriesSchema,
    Vocabulary,
    along_x,
    levels_at,
    patterns_of,
    scenes_of,
)
from vicinal.labeling.sequences.stream import Lookahead
from vicinal.lattice.geometry import whole
from vicinal.lattice.workspace import workspace
from vicinal.learners.boosting import Boosting
from vicinal.metrics.confusion import accuracy_of
from vicinal.settings import is_auto, seed_of, threads_of
from vicinal.spelling import Speller, is_among
from vicinal.stack.defaults import Defaults, paper_defaults
from vicinal.stack.fit import Fit, fit_stack
from vicinal.stack.folds import Folds
from vicinal.stack.scene import UNLABELED, Targets, check_classes, checked_weights, is_labeled
from vicinal.stack.settings import StackSettings
from vicinal.stack.stages.blend import BlendLearner
from vicinal.stack.stages.boosted import BoostedLearner
from vicinal.stack.stages.linear import LinearLearner, Pattern
from vicinal.stack.stages.taps import BaggedLearner
from vicinal.stack.training import StageLearner

# What sequences put on trial: rows each way, the sigmas of local means, and that of the baseline.
NEIGHBORHOOD = 3, (2, 8), 128
_FEW_VALUES = 16
# The share of the error that these must remove in their trial. They tie a model to the levels of
# its training data, so a narrow win isn't enough.
_MARGINS = {"local means": 0.02}
_WORDS_AROUND = 2


def are_measurements(values: NDArray, is_numeric: NDArray) -> bool:
    """Tell columns (n_columns, n) that are mostly continuous from flags, counts and categories."""
    varied = sum(len(pd.unique(column)) > _FEW_VALUES for column in values[is_numeric])
    return varied > len(values) * 2 / 3


def sequence_defaults(
    continuous: bool,
    patterns: Sequence[Pattern],
    has_trees: bool,
    on_trial: bool,
    context: Context,
) -> Defaults:
    """For a table that has ``patterns`` if it has categories."""

    def learner(seed: int, stage: int) -> StageLearner:
        if not has_trees:
            return LinearLearner(patterns)
        trees = Boosting(seed, 300, 15_000, random_thresholds=False)
        if continuous:
            # Measurements differ from one subject to the next; small, very random trees carry over.
            trees = Boosting(seed, 250, 8_000, pace=16, leaves=16, breadth=1.5, fold_effort=1)
        if patterns:
            # Of their many planes, a class may have only one, which its trees must get to see.
            trees = replace(trees, breadth=6)
        members = [BoostedLearner(trees, _MARGINS if on_trial else None), LinearLearner(patterns)]
        if continuous and not stage:
            members.append(BaggedLearner(seed))
        return BlendLearner(*members)

    return Defaults([context], learner, on_trial=on_trial)


def labels_of_rows(rows: Rows, y: Any) -> NDArray:
    is_column = rows.lengths is None and np.asarray(y).ndim == 2
    return rows.per_row("y", column_or_1d(y, warn=True) if is_column else y)


def true_labels(rows: Rows, y: Any, model: Any) -> NDArray:
    """Return labels to score by. Where they or the classes are text, 1, 1.0 and "1" are one."""
    labels, classes = labels_of_rows(rows, y), model.classes_
    if markers := conventions_of(model).missing:
        labels = (
            pd.Series(labels, dtype=object).mask(lambda each: is_among(each, markers)).to_numpy()
        )
    if labels.dtype.kind in "biuf" and classes.dtype.kind in "biuf":
        return labels
    spelled = Speller(classes.tolist()).column(pd.Series(labels, dtype=object))
    return spelled.where(is_labeled(labels, model.ignore_label), None).to_numpy()


def encoded_labels(labels: NDArray, ignore_label: Any) -> tuple[NDArray, NDArray]:
    """Return each row's class code, or `UNLABELED`, and the sorted classes."""
    labeled = is_labeled(labels, ignore_label)
    given = labels[labeled]
    kind = pd.api.types.infer_dtype(given)
    if given.dtype == object and kind != "string":
        if kind.startswith("mixed") and kind != "mixed-integer-float":
            raise InputError("The labels mix text and numbers. Convert them all to text.")
        given = np.array(given.tolist())
    if given.dtype.kind == "f" and not all(map(float.is_integer, np.unique(given).tolist())):
        raise InputError("Unknown label type: continuous. Labels must be text or whole numbers.")
    codes = np.full(len(labels), UNLABELED, np.uint8)
    found, classes = pd.factorize(given, sort=True)
    check_classes(classes, "The labels")
    codes[labeled] = found
    return codes, classes.astype(given.dtype)


def row_targets(
    codes: NDArray, classes: NDArray, weights: NDArray | None, cuts: list[slice], epoch: int = 1
) -> Targets:
    """Cut the sorted rows' class codes and weights into the scenes, with one of each an epoch."""
    own = [_of_epochs(codes[rows], epoch) for rows in cuts]
    counts = np.array([np.bincount(each, minlength=UNLABELED + 1) for each in own])[
        :, : len(classes)
    ]
    if not counts.sum(axis=0).all():
        raise InputError(
            f"The class {classes[counts.sum(axis=0).argmin()]} never fills the middle of an epoch "
            f"of {epoch} rows. Set a shorter `epoch`, or None for single rows."
        )
    taken = None if weights is None else [along_x(_of_epochs(weights[r], epoch)) for r in cuts]
    return Targets(classes, list(map(along_x, own)), counts, taken)


def _of_epochs(values: NDArray, epoch: int) -> NDArray:
    return values.take(np.arange(0, len(values), epoch) + epoch // 2, mode="clip")


def learn_vocabularies(scenes: Sequence[SequenceScene], targets: Targets, folds: Folds) -> None:
    """Give the scenes' schema its vocabularies, and the scenes those of each fold."""
    schema = scenes[0].schema
    sizes = [len(known) for known in schema.table.categories if known is not None]
    if not sizes:
        return
    rows, codes, trainable = {}, [], []
    for index, holdout in {each.scene: each for each in folds.holdouts}.items():
        box = whole(scenes[index].shape)
        labels = targets.codes[index].read(box)[0]
        taught = labels != UNLABELED
        if targets.weights is not None:
            taught &= targets.weights[index].read(box)[0] > 0
        points = np.argwhere(taught)
        rows[scenes[index]] = points[:, 2]
        codes.append(labels[taught])
        trainable.append(holdout.at(points)[1])
    classes = np.concatenate(codes)
    subsets = [*np.hstack(trainable), np.ones(len(classes), bool)]
    learned: list[list[Vocabulary]] = [[] for _ in subsets]
    reminded: list[list[Vocabulary]] = [[] for _ in subsets[1:]]
    for offset in schema.offsets:
        levels = np.hstack([levels_at(scene.levels, at + offset) for scene, at in rows.items()])
        for column, size in enumerate(sizes):
            shape = len(targets.classes), size
            for each, subset in zip(learned, subsets, strict=True):
                found, share = levels[column, subset], subset.mean() or 1
                each.append(Vocabulary.learn(column, offset, found, classes[subset], shape, share))
            for each, own in zip(reminded, learned, strict=False):
                each.append(own[-1].reminded(learned[-1][-1], levels[column]))
    schema = replace(schema, vocabularies=learned.pop())
    for scene in scenes:
        scene.schema, scene.by_fold = schema, list(zip(learned, reminded, strict=True))


@dataclass(frozen=True, eq=False)
class SeriesSettings:
    """As the user gave them; see `vicinal.SequenceLabeler`."""

    sequence: Any
    order: Any
    text: Any
    words: Any
    reach: Any
    max_gap: Any
    neighbors: Any
    epoch: Any
    lookahead: Any
    script: Any
    ignore_label: Any
    n_jobs: int | None

    @classmethod
    def of(cls, model: Any) -> "SeriesSettings":
        return cls(*(getattr(model, each.name) for each in fields(cls)))


def fit_series(
    given: Rows, y: Any, groups: Any, sample_weight: Any, own: SeriesSettings, stack: StackSettings
) -> tuple[Fit, Targets, SeriesSchema]:
    """Also return the rows' targets, and the schema that the stack reads them by."""
    rows = given.with_attributes(own.text, own.words)
    arranged = order, sequences, positions = rows.arranged(own.sequence, own.order)
    table, timing = (
        rows.feature_schema(own.sequence, own.order),
        Timing.of(rows, own.order, arranged),
    )
    values = table.values(rows.table, UNSEEN).take(order, axis=1)
    codes, classes = encoded_labels(labels_of_rows(rows, y)[order], own.ignore_label)
    weights = None if sample_weight is None else weights_of(rows, sample_weight)[order]

    seed, threads = seed_of(stack.random_state), threads_of(own.n_jobs)
    length = _epoch_length(values, table.is_numeric, codes, arranged, timing, own, stack)
    is_scripted = _is_scripted(table.is_numeric, codes, sequences, own, stack)
    reorders = is_scripted and not own.script

    def laid_out(length: int) -> tuple[SeriesSchema, list[slice], dict[str, Any]]:
        schema = _schema(table, values, timing, length, own, stack)
        cuts = stretches(positions, sequences, schema.max_gap)
        return schema, cuts, _units(rows, groups, arranged, cuts)

    schema, cuts, units = laid_out(length)
    is_open = length == 1 or (is_auto(own.epoch) and length < LONG_EPOCH)
    if schema.sigmas and own.text is None and is_open:
        by_row = laid_out(1) if length > 1 else (schema, cuts, units)
        pieces, ahead = _pieces(values, codes, *by_row[1:], reorders, seed), by_row[0].ahead
        if found := chosen_movement(pieces, table.is_numeric, ahead, schema.epochs, seed, threads):
            schema, cuts, units, length = _with_movement(by_row[0], found), *by_row[1:], 1

    scenes = scenes_of(values, schema, cuts)
    targets = row_targets(codes, classes, weights, cuts, length)
    if reorders:
        scenes, targets, sources = with_copies(scenes, [values[:, c] for c in cuts], targets, seed)
        units = {by: np.asarray(each)[sources] for by, each in units.items()}
    defaults = _defaults(schema, timing, own, stack)
    is_linear = schema.vocabularies is not None
    by_fold = (lambda folds: None) if is_linear else partial(learn_vocabularies, scenes, targets)
    presenter = schema.features if rows.named else None
    with workspace(threads) as work:
        fit = fit_stack(
            scenes, targets, units, stack, defaults, accuracy_of, work, presenter, by_fold
        )
    chosen = [*fit.stack.chosen, *(schema.movement.names if schema.movement else ())]
    chosen += ["reordered bouts" if reorders else "script"] * is_scripted
    fit = fit._replace(stack=replace(fit.stack, chosen=chosen))
    return fit, row_targets(codes, classes, weights, cuts), scenes[0].schema


def _schema(
    table: TableSchema,
    values: NDArray,
    timing: Timing,
    length: int,
    own: SeriesSettings,
    stack: StackSettings,
) -> SeriesSchema:
    """For epochs of ``length`` rows. It has local means only if the default trees can try them."""
    is_default = stack.classifier is None and not stack.as_published
    live = Lookahead.of(own.lookahead, timing, length, stack)
    on_trial = is_auto(own.neighbors) and is_default and own.words is None
    neighbors = 0 if is_auto(own.neighbors) else own.neighbors
    neighbors, sigmas, baseline = NEIGHBORHOOD if on_trial else (neighbors, (), None)
    return SeriesSchema(
        table,
        timing.largest_step(own.max_gap, length),
        length > 1 or are_measurements(values, table.is_numeric),
        neighbors,
        sigmas,
        baseline,
        vocabularies=[] if is_default and own.words is not None else None,
        epochs=Epochs(length, timing.mean, live.windows if live else None) if length > 1 else None,
        ahead=live.features if live else None,
    )


def _pieces(
    values: NDArray,
    codes: NDArray,
    cuts: list[slice],
    units: dict[str, Any],
    reorders: bool,
    seed: int,
) -> list[Stretch]:
    """Return what movement is tried on. In a script's order, wide windows would win by that."""
    unit, rng = units.get("group", units["sequence"]), np.random.default_rng(seed)
    pieces = pieces_to_try([Stretch(values[:, c], codes[c], unit[i]) for i, c in enumerate(cuts)])
    if not reorders:
        return pieces
    return [each.at(reordered(each.codes, rng, resized=False)) for each in pieces]


def _with_movement(schema: SeriesSchema, movement: Movement) -> SeriesSchema:
    if len(movement.hidden) == len(schema.table.columns):  # nothing is left to try
        schema = replace(schema, neighbors=0, sigmas=(), baseline=None)
    return replace(schema, movement=movement)


def _is_scripted(
    is_numeric: NDArray,
    codes: NDArray,
    sequences: list[slice],
    own: SeriesSettings,
    stack: StackSettings,
) -> bool:
    if not isinstance(own.script, bool | np.bool_):
        raise InputError(f"script must be True or False, not {own.script!r}.")
    # The order of the parts of a text or a string of symbols is its grammar.
    is_recording = is_numeric.any() and own.text is None and own.words is None
    return bool(is_recording) and not stack.as_published and follow_a_script(codes, sequences)


def weights_of(rows: Rows, sample_weight: Any) -> NDArray:
    return checked_weights(rows.per_row("sample_weight", sample_weight, True))


def _epoch_length(
    values: NDArray,
    is_numeric: NDArray,
    codes: NDArray,
    arranged: Arrangement,
    timing: Timing,
    own: SeriesSettings,
    stack: StackSettings,
) -> int:
    if own.epoch is None:
        return 1
    if not is_auto(own.epoch):
        length = max(round(timing.distance("epoch", own.epoch, of_signal=True) / timing.mean), 1)
        if length > 1 and not is_numeric.any():
            raise InputError("An epoch sums up numeric columns, and the table has none.")
        return length
    # What a user set in terms of rows must keep its meaning.
    by_rows = (own.neighbors, stack.context)
    has_text = own.text is not None or own.words is not None
    if (
        stack.classifier is not None
        or stack.as_published
        or has_text
        or not all(map(is_auto, by_rows))
    ):
        return 1
    seed, threads = seed_of(stack.random_state), threads_of(own.n_jobs)
    return rows_of_an_epoch(values, is_numeric, codes, arranged.sequences, seed, threads)


def _defaults(
    schema: SeriesSchema, timing: Timing, own: SeriesSettings, stack: StackSettings
) -> Defaults:
    live = Lookahead.of(own.lookahead, timing, schema.epochs.rows if schema.epochs else 1, stack)
    step = schema.epochs.rows * timing.mean if schema.epochs else timing.median
    reach = None if own.reach is None else timing.distance("reach", own.reach) / step
    if stack.as_published:
        defaults = paper_defaults(reach)
    else:
        behind = WIDEST if is_auto(own.neighbors) else own.neighbors
        ahead = min(behind, live.features) if live else behind
        patterns = patterns_of(schema.features, own.words, behind, ahead)
        context = _context(own.words is not None and reach is None, live)
        has_trees, on_trial = own.words is None, bool(schema.sigmas)
        defaults = sequence_defaults(schema.continuous, patterns, has_trees, on_trial, context)
        defaults = replace(defaults, reach=reach)
    if live is None:
        return defaults
    contexts = [Trailing(live.context)] if stack.as_published else defaults.contexts
    return replace(defaults, contexts=contexts, most_stages=live.stages)


def _context(of_words: bool, live: Lookahead | None) -> Context:
    if not of_words:
        return Trailing(live.context) if live else MultiScale(radius=2)
    # A word's own class map would only repeat what its spelling says, and mislead.
    ahead = min(_WORDS_AROUND, live.context) if live else _WORDS_AROUND
    return Window(displacements=[by for by in range(-_WORDS_AROUND, ahead + 1) if by])


def _units(rows: Rows, groups: Any, arranged: Arrangement, cuts: list[slice]) -> dict[str, Any]:
    order, sequences, _ = arranged
    sequence_of = np.searchsorted([s.stop for s in sequences], [c.start for c in cuts], "right")
    units = {"sequence": sequence_of, "stretch": range(len(cuts))}
    if groups is None:
        return units
    codes = rows.group_numbers(groups)[order]
    if any(np.ptp(codes[each]) for each in sequences):
        raise InputError(
            "A sequence has rows of several groups. Name the column that tells the sequences "
            "apart, which may be the group's own."
        )
    return {"group": codes[[each.start for each in sequences]][sequence_of], **units}
