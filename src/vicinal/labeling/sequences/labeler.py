"""`SequenceLabeler`: brings tables of sequences to the stack."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Self, cast

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.utils import Tags

from vicinal.archive.names import saved_as
from vicinal.conventions import Conventions
from vicinal.errors import InputError
from vicinal.familiarity import (
    Fingerprints,
    check_channels,
    of_sequences,
    one_warning,
    refuses,
    table_ranges,
)
from vicinal.features.tables import UNSEEN, TableSchema
from vicinal.labeling.fitted import (
    check_classes,
    check_stack,
    predictor_of,
    stack_settings,
    stack_summary,
    stack_to_run,
)
from vicinal.labeling.labeler import Labeler
from vicinal.labeling.sequences import defaults
from vicinal.labeling.sequences.epochs import LONG_EPOCH, Epochs, labels_last, rows_of_an_epoch
from vicinal.labeling.sequences.movement import chosen_movement, pieces_to_try
from vicinal.labeling.sequences.predictor import SequencePredictor, in_order
from vicinal.labeling.sequences.rows import (
    Arrangement,
    Rows,
    encoded_labels,
    labels_of_rows,
    true_labels,
)
from vicinal.labeling.sequences.scenes import (
    SequenceScene,
    SequenceSchema,
    learn_vocabularies,
    targets_of,
)
from vicinal.labeling.sequences.script import follow_a_script, reordered, with_copies
from vicinal.labeling.sequences.stream import Stream
from vicinal.labeling.sequences.stretches import Stretch
from vicinal.lattice.workspace import workspace
from vicinal.metrics.confusion import Confusion, accuracy_of, chance_accuracy, warn_if_at_chance
from vicinal.settings import is_auto, seed_of, threads_of
from vicinal.stack.fit import fit_stack
from vicinal.stack.predict import EVERY_STAGE, LABELS, PROBABILITIES
from vicinal.stack.scene import UNLABELED, checked_weights, is_labeled


@saved_as("SequenceLabeler")
class SequenceLabeler(ClassifierMixin, Labeler):
    """Label every row of sequences, in stages that each see the last one's result.

    Parameters
    ----------
    classifier : scikit-learn classifier or list of them, optional
        What learns each stage, or one per stage. By default, boosted trees, a linear model and
        bagged trees, blended out of fold. LightGBM and scikit-learn's forests run on the fast path.
        Any other gets the table's own columns, with their names and categories, followed by the
        context's.
    preset : {"default", "paper"}, default="default"
        What "auto" and no classifier stand for: the best that we know, or the thesis's method.
        That is `vicinal.learners.AdaBoost`, five folds, two stages and the exact multi-resolution
        context.
    sequence : column name, optional
        The column that says which sequence a row belongs to. Without it, a table is one sequence.
    order : column name, optional
        The column of numbers or times to sort each sequence by. Without it, rows are in order.
        Neither this column nor ``sequence`` is a feature.
    text : column name, optional
        A column of raw lines, which become `vicinal.features.TextLines`' layout attributes.
    reach : number or duration, optional
        How far context looks each way, in the units of ``order`` (seconds, or text such as "5min",
        for times) or else in rows. It becomes rows by the median step, and sets the number of
        scales of contexts that leave it open. By default it follows the sequences' length.
    max_gap : "auto", number, duration or None, default="auto"
        Context stops where ``order`` jumps by more than this. "auto" is ten median steps.
    neighbors : "auto" or int, default="auto"
        How many rows each way also lend a row their columns. "auto" lets the default trees try
        three out of fold, along with the columns' local means and their deviations from a slow
        baseline; other classifiers then get none.
    context : "auto", Context or list of them, default="auto"
        How class maps become features; see `vicinal.context`.
    stages : "auto" or int, default="auto"
        The number of stages. "auto" adds up to four while they win out of fold.
    folds : "auto" or int, default="auto"
        The number of inner folds, which give each stage unseen class maps to learn from.
        "auto" is six.
    pass_on : {"likelihoods", "labels"}, default="likelihoods"
        What a stage's class maps hold.
    compression : {"binary", "ternary"}, optional
        Give the contexts ⌈log₂ N⌉ mixtures of the N class maps, in place of all of them.
    graph_cut : float, optional
        The cost of a border between alike neighbors, in nats; try 1 to 8. `predict` then returns
        the cheapest labeling. This and the shifts take effect without a new fit.
    shifts : sequence of float, optional
        Predict at these scales. Shift k suits things ``gamma ** k`` times their size in training.
    shift_pooling : {"max", "mean"}, default="max"
        How the shifts are joined. Of two classes, "max" keeps the rarer one's largest.
    shift_features : "auto" or bool, default="auto"
        Whether a shift scales the features too, or only the contexts, as with the paper's preset.
    max_samples : "auto" or int, default="auto"
        About how many labeled rows each stage learns from.
    class_weight : dict or "balanced", optional
        Weights of the classes in the learner's loss.
    ignore_label : optional
        A label that means unlabeled, as do None, NaN, empty text and masked elements.
    n_jobs : int, optional
        The number of threads; by default, all cores. It doesn't change the result.
    random_state : int, RandomState or None, default=0
    words : column name, optional
        A column of tokens, which are described by their identity, affixes and shape. The default
        classifier is then the linear one alone.
    epoch : "auto", number, duration or None, default="auto"
        For raw signals: the step at which to work, in the units of ``order`` or else in rows. The
        statistics and band powers around an epoch describe it, all of its rows get one label, and
        ``neighbors`` and ``context`` count epochs. "auto" takes epochs if labels last for hundreds
        of rows and windows tell more than single rows, unless you chose those two or a classifier.
    lookahead : int or duration, optional
        Make a live model, whose label for a row depends on no more than this many later rows; see
        `stream`. A duration becomes rows by the usual step in training.
    script : bool, default=False
        Where all training sequences go through their classes in one order, the model is taught not
        to rely on that order or on its durations. Set this if new sequences will follow it too.
    allow_unfamiliar : bool, default=False
        Label a table that is mostly unlike the training data, with a warning. Otherwise that
        raises a ValueError which names the column. It takes effect without a new fit.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    class_counts_ : ndarray of shape (n_classes,)
        The number of labeled training rows of each class.
    stage_scores_ : ndarray of shape (n_stages_tried,)
        Each stage's out-of-fold accuracy. It chose the stages, so it is not a test score.
    n_stages_ : int
    context_ : list
        The contexts in use, with every setting resolved.
    epoch_ : int
        The rows of an epoch, or 1 if the model works on single rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The training table's column names, if it had any.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> labels = np.repeat(rng.choice(["rest", "walk"], 40), 50)
    >>> signal = (labels == "walk") + rng.normal(size=2000)
    >>> table = pd.DataFrame({"trip": np.arange(2000) // 200, "signal": signal})
    >>> model = SequenceLabeler(sequence="trip", neighbors=0).fit(table, labels)
    >>> bool(model.stage_scores_[1] > model.stage_scores_[0])
    True
    """

    _kind = "sequences"
    _STATE = Labeler._STATE | {"columns": "_table_columns"}

    def __init__(
        self,
        classifier: Any = None,
        *,
        preset: str = "default",
        sequence: Hashable | None = None,
        order: Hashable | None = None,
        text: Hashable | None = None,
        reach: Any = None,
        max_gap: Any = "auto",
        neighbors: int | str = "auto",
        context: Any = "auto",
        stages: int | str = "auto",
        folds: int | str = "auto",
        pass_on: str = "likelihoods",
        compression: str | None = None,
        graph_cut: float | None = None,
        shifts: Sequence[float] | None = None,
        shift_pooling: str = "max",
        shift_features: bool | str = "auto",
        max_samples: int | str = "auto",
        class_weight: Any = None,
        ignore_label: Any = None,
        n_jobs: int | None = None,
        random_state: Any = 0,
        words: Hashable | None = None,
        epoch: Any = "auto",
        lookahead: Any = None,
        script: bool = False,
        allow_unfamiliar: bool = False,
    ) -> None:
        self.classifier = classifier
        self.preset = preset
        self.sequence = sequence
        self.order = order
        self.text = text
        self.reach = reach
        self.max_gap = max_gap
        self.neighbors = neighbors
        self.context = context
        self.stages = stages
        self.folds = folds
        self.pass_on = pass_on
        self.compression = compression
        self.graph_cut = graph_cut
        self.shifts = shifts
        self.shift_pooling = shift_pooling
        self.shift_features = shift_features
        self.max_samples = max_samples
        self.class_weight = class_weight
        self.ignore_label = ignore_label
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.words = words
        self.epoch = epoch
        self.lookahead = lookahead
        self.script = script
        self.allow_unfamiliar = allow_unfamiliar

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def fit(self, X: Any, y: Any, groups: Any = None, sample_weight: Any = None) -> Self:
        """Learn from sequences and their labels.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or a list of them
            A data frame or numeric array, or one per sequence. Columns that aren't numeric are
            categories. Values may be missing.
        y : array-like of shape (n_rows,), or a list of them
            Numbers or text. Unlabeled rows still serve as context.
        groups : like ``y``, optional
            Sequences of one group, such as one person's, stay in one fold. For a list of
            sequences, one value each will do.
        sample_weight : like ``groups``, optional
        """
        if y is None:
            raise InputError("SequenceLabeler requires y to be passed, but the target y is None.")
        given, settings = Rows.of(X), stack_settings(self)
        rows = given.with_attributes(self.text, self.words)
        arranged = rows.arranged(self.sequence, self.order)
        table, order = rows.feature_schema(self.sequence, self.order), arranged.order
        values = table.values(rows.table, UNSEEN).take(order, axis=1)
        codes, classes = encoded_labels(labels_of_rows(rows, y)[order], self.ignore_label)
        weights = None if sample_weight is None else _weights(rows, sample_weight)[order]
        groups = None if groups is None else rows.group_numbers(groups)[order]
        seed, threads = seed_of(self.random_state), threads_of(self.n_jobs)

        # Choose between single rows, epochs and movement.
        epoch = self._rows_of_an_epoch(table, values, codes, arranged)
        is_scripted = self._is_scripted(table, codes, arranged.sequences)
        reorders = is_scripted and not self.script
        schema = self._new_schema(table, values, arranged, epoch)
        may_be_rows = epoch == 1 or (is_auto(self.epoch) and epoch < LONG_EPOCH)
        if schema.sigmas and self.text is None and may_be_rows:
            by_row = schema if epoch == 1 else self._new_schema(table, values, arranged, 1)
            cuts = arranged.stretches(by_row.max_gap)
            units = _units(groups, arranged.sequences, cuts)
            pieces = pieces_to_try(values, codes, cuts, units.get("group", units["sequence"]))
            if reorders:  # In a script's order, wide windows would win by that alone.
                rng = np.random.default_rng(seed)
                pieces = [each.at(reordered(each.codes, rng, resized=False)) for each in pieces]
            epochs, ahead = schema.epochs, by_row.ahead
            if movement := chosen_movement(pieces, table.is_numeric, ahead, epochs, seed, threads):
                schema = by_row.with_movement(movement)

        if self._samples_a_signal(schema, codes, arranged):
            schema = replace(schema, step=arranged.step.mean)

        ordered = in_order(values, arranged, schema.max_gap)
        cuts, units = ordered.cuts, _units(groups, arranged.sequences, ordered.cuts)
        stretches = [Stretch(ordered, cut, schema, schema.even_step) for cut in cuts]
        scenes = [SequenceScene(each.samples(0, each.n_samples), schema) for each in stretches]
        targets = targets_of(codes, classes, weights, [each.middles() for each in stretches])
        if reorders:
            originals = [each.values(0, each.length) for each in stretches]
            scenes, targets, sources = with_copies(scenes, originals, targets, seed)
            units = {name: each[sources] for name, each in units.items()}
        with workspace(threads) as work:
            fit = fit_stack(
                scenes,
                targets,
                units,
                settings,
                defaults.sequence_defaults(self, schema, arranged),
                accuracy_of,
                work,
                presenter=schema.features if rows.named else None,
                learn_by_fold=partial(learn_vocabularies, scenes, targets),
            )

        columns = {"label": y.name} if isinstance(y, pd.Series) and isinstance(y.name, str) else {}
        self._adopt(fit, targets_of(codes, classes, None, cuts), Conventions(columns=columns))
        chosen = [schema.movement.name] if schema.movement else []
        if is_scripted:
            chosen.append("reordered bouts" if reorders else "script")
        self._stack = replace(self._stack, chosen=[*self._stack.chosen, *chosen])
        self._schema, self._table_columns = scenes[0].schema, list(given.table.columns)
        predictor, lengths = self._predictor(), arranged.lengths
        checked = predictor.is_checked
        self._ranges = table_ranges(values[checked], lengths, predictor.by_step[checked])
        hashes = of_sequences(values, np.array(lengths))
        self._fingerprints = Fingerprints.learn([hashes[codes != UNLABELED]])
        weighted = self.class_weight is not None or sample_weight is not None
        warn_if_at_chance(
            "accuracy",
            self.stage_scores_[self.n_stages_ - 1],
            chance_accuracy(self.class_counts_, weighted),
            "the labels belong to their rows and the columns tell them apart",
        )
        return self

    @property
    def epoch_(self) -> int:
        """The rows of an epoch."""
        return self._schema.epoch

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training table."""
        return len(self._table_columns)

    @property
    def feature_names_in_(self) -> NDArray:
        """The names of the training table's columns."""
        if not all(isinstance(name, str) for name in self._table_columns):
            raise AttributeError("The training table's columns had no names.")
        return np.array(self._table_columns, object)

    def predict(self, X: Any) -> Any:
        """Label every row.

        Parameters
        ----------
        X : table of shape (n_rows, n_columns), or a list of them
            A data frame's columns are found by name, and others are ignored.

        Returns
        -------
        ndarray of shape (n_rows,), or a list of them
            In the table's own order.
        """
        return predictor_of(self).predict(X, LABELS).labels

    def predict_proba(self, X: Any) -> Any:
        """Return class probabilities (n_rows, n_classes), in the order of ``classes_``."""
        return predictor_of(self).predict(X, PROBABILITIES).probabilities

    def staged_predict(self, X: Any) -> Iterator[Any]:
        """Iterate over what `predict` would return if the model ended at each stage."""
        return iter(predictor_of(self).predict(X, EVERY_STAGE).by_stage)

    def stream(self) -> Stream:
        """Start to label rows as they come, with a model that was fitted with a ``lookahead``.

        Returns
        -------
        Stream
            Its ``push(rows)`` returns the labels that have become final, and ``flush()`` the rest.
            Together they are those of `predict`.
        """
        return Stream(predictor_of(self))

    @one_warning(scoring=True)
    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on the labeled rows."""
        rows = Rows.of(X)
        truth, predicted = true_labels(rows, y, self), rows.per_row("predicted", self.predict(X))
        labeled = is_labeled(truth, self.ignore_label)
        if sample_weight is not None:
            sample_weight = _weights(rows, sample_weight)[labeled]
        return Confusion().add(truth[labeled], predicted[labeled], sample_weight).accuracy()

    def _rows_of_an_epoch(
        self, table: TableSchema, values: NDArray, codes: NDArray, arranged: Arrangement
    ) -> int:
        if self.epoch is None:
            return 1
        if not is_auto(self.epoch):
            length = arranged.distance("epoch", self.epoch, of_signal=True)
            rows = max(round(length / arranged.step.mean), 1)
            if rows > 1 and not table.is_numeric.any():
                raise InputError("An epoch sums up numeric columns, and the table has none.")
            return rows
        # What a user set in terms of rows must keep its meaning.
        counts_rows = not (is_auto(self.neighbors) and is_auto(self.context))
        if counts_rows or self._reads_text or not self._has_default_learner:
            return 1
        seed, threads = seed_of(self.random_state), threads_of(self.n_jobs)
        return rows_of_an_epoch(values, table.is_numeric, codes, arranged.sequences, seed, threads)

    def _samples_a_signal(
        self, schema: SequenceSchema, codes: NDArray, arranged: Arrangement
    ) -> bool:
        """Tell whether single rows may be resampled, as events or words may not."""
        counts_rows = not (is_auto(self.neighbors) and is_auto(self.context))
        if self.order is None or schema.epochs or counts_rows or self._reads_text:
            return False
        return (
            self._has_default_learner
            and schema.continuous
            and labels_last(codes, arranged.sequences)
        )

    def _is_scripted(self, table: TableSchema, codes: NDArray, sequences: list[slice]) -> bool:
        if not isinstance(self.script, bool | np.bool_):
            raise InputError(f"script must be True or False, not {self.script!r}.")
        # The order of the parts of a text or a string of symbols is its grammar.
        if self._reads_text or not table.is_numeric.any() or self.preset == "paper":
            return False
        return follow_a_script(codes, sequences)

    def _new_schema(
        self, table: TableSchema, values: NDArray, arranged: Arrangement, epoch: int
    ) -> SequenceSchema:
        """For epochs of so many rows. It has local means only if the default trees can try them."""
        live = defaults.lookahead_of(self.lookahead, arranged, epoch, stack_settings(self))
        is_linear = self._has_default_learner and self.words is not None
        neighbors, sigmas, baseline = defaults.NEIGHBORHOOD
        if is_linear or not self._has_default_learner or not is_auto(self.neighbors):
            neighbors = 0 if is_auto(self.neighbors) else cast(int, self.neighbors)
            sigmas, baseline = (), None
        windows = live.windows if live else None
        return SequenceSchema(
            table,
            arranged.largest_step(self.max_gap, epoch),
            epoch > 1 or defaults.are_measurements(values, table.is_numeric),
            neighbors,
            sigmas,
            baseline,
            vocabularies=[] if is_linear else None,
            epochs=Epochs(epoch, arranged.step.mean, windows) if epoch > 1 else None,
            ahead=live.features if live else None,
        )

    @property
    def _reads_text(self) -> bool:
        return self.text is not None or self.words is not None

    @property
    def _has_default_learner(self) -> bool:
        return self.classifier is None and self.preset != "paper"

    def _training_share(self, X: Any, y: Any) -> float:
        """Return the share of the labeled rows that the model was fitted on."""
        if self._fingerprints is None:
            return 0
        rows, values = self._predictor().read(X)
        arranged = rows.arranged(self.sequence, self.order)
        labeled = is_labeled(true_labels(rows, y, self), self.ignore_label)
        hashes = of_sequences(values.take(arranged.order, axis=1), np.array(arranged.lengths))
        return self._fingerprints.overlap([hashes[labeled[arranged.order]]])

    def _predictor(self) -> SequencePredictor:
        if self._schema.ahead is not None:
            defaults.check_live(stack_settings(self))
        return SequencePredictor(
            *stack_to_run(self),
            threads=threads_of(self.n_jobs),
            memory=None,
            schema=self._schema,
            columns=self._table_columns,
            sequence=self.sequence,
            order=self.order,
            text=self.text,
            words=self.words,
            missing=self._conventions.missing,
            ranges=self._ranges,
            refuses=refuses(self.allow_unfamiliar),
        )

    def _summary(self) -> dict[str, Any]:
        table, given = self._schema.table, set(map(str, self._table_columns))
        return {
            "kind": "sequences",
            "metric": "accuracy",
            **stack_summary(self),
            # The others are attributes of the text.
            "columns": {name: kind for name, kind in table.kinds().items() if name in given},
            "sequence": self.sequence,
            "order": self.order,
            "text": self.text,
            "words": self.words,
            "epoch": self.epoch_,
            "lookahead": None if self.lookahead is None else str(self.lookahead),
            "label": self._conventions.columns.get("label"),
            "missing": list(self._conventions.missing),
        }

    def _check_loaded(self, version: int) -> None:
        """Lay out every stage on one blank row, which anything inconsistent makes fail."""
        check_classes(self)
        predictor = self._predictor()
        check_channels(self._ranges, int(predictor.is_checked.sum()))
        blank = pd.DataFrame(0, [0], predictor.columns)
        check_stack(self, replace(predictor, ranges=None).scenes(blank)[0], version)


def _weights(rows: Rows, sample_weight: Any) -> NDArray:
    return checked_weights(rows.per_row("sample_weight", sample_weight, per_sequence=True))


def _units(groups: NDArray | None, sequences: list[slice], cuts: list[slice]) -> dict[str, NDArray]:
    """Number the cuts of the sorted rows by all that a fold may hold out whole, largest first."""
    starts = [cut.start for cut in cuts]
    stops = [each.stop for each in sequences]
    units = {"sequence": np.searchsorted(stops, starts, "right"), "stretch": np.arange(len(cuts))}
    if groups is None:
        return units
    if any(np.ptp(groups[each]) for each in sequences):
        raise InputError(
            "A sequence has rows of several groups. Name the column that tells the sequences "
            "apart, which may be the group's own."
        )
    return {"group": groups[starts], **units}
