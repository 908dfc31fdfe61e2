"""What is done with a model: saving it, running it on a folder, and finding objects."""

from collections.abc import Callable
from contextvars import copy_context
from copy import copy
from dataclasses import dataclass, replace
from filecmp import cmp
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QMessageBox, QPushButton, QSpinBox, QTableView

from vicinal.commands.job import Job
from vicinal.commands.run_files import predict_files
from vicinal.errors import InputError
from vicinal.io.images import grids as placing
from vicinal.io.images.image_file import ImageFile
from vicinal.io.images.opening import time_points
from vicinal.io.outputs import (
    ASIDE,
    Batch,
    check_model_file,
    check_outputs,
    check_table_name,
    drafting,
)
from vicinal.io.tables.files import write_values
from vicinal.labeling import PixelLabeler
from vicinal.lattice.axes import Axes, as_raster
from vicinal.lattice.geometry import whole
from vicinal.lattice.workspace import workspace
from vicinal.measuring.arrays import on_lattice
from vicinal.measuring.grid import Grid
from vicinal.measuring.objects import Layer, Reading, measured
from vicinal.napari import painting as rounds
from vicinal.napari import projects
from vicinal.napari.layers import Channels, notes
from vicinal.napari.panel import Panel
from vicinal.napari.trainer import Trainer
from vicinal.progress import listening, report
from vicinal.settings import threads_of

_FILES = "Labeling files"
_MODELS = "Vicinal models (*.vicinal)"
_RESUMES = "Cancelled. The finished files are kept; label the same folder again to go on."
_TABLES = "Tables (*.csv *.xlsx *.parquet)"
_RING = 3  # times an object's width


def label_folder(
    model: PixelLabeler, source: Path, output: Path, scratch: Path, axes: str | None = None
) -> Batch:
    """Report progress by files. A run with the same model and ``scratch`` folder resumes."""
    model_file, latest = scratch / "model.vicinal", scratch / "latest.vicinal"
    model.save(latest)
    if not (model_file.exists() and cmp(model_file, latest, shallow=False)):
        latest.replace(model_file)  # its date tells a run whether the last one's work still holds
    outside, progress = copy_context(), (_FILES, 0, 0)

    def listen(task: str, done: int, total: int) -> None:
        nonlocal progress
        if task == _FILES:
            progress = f"Labeling file {min(done + 1, total):,} of {total:,}", done, total
        outside.run(report, *progress)  # at each tile too, so that a large file can be cancelled

    with listening(listen):
        return predict_files(Job(model_file, source, axes=axes), output)


class ModelPanel(Panel):
    """Its buttons work on the model of the ``trainer``."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer = trainer
        self._scratch = TemporaryDirectory(prefix="vicinal-")
        self.save_button, self.load_button = QPushButton("Save model…"), QPushButton("Load model…")
        self.apply_button = QPushButton(
            "Apply", toolTip="Labels the ticked image, without training."
        )
        self.folder_button = QPushButton(
            "Label a folder…", toolTip="Writes each image's labels, as vicinal predict does."
        )
        self.lay_out(
            [self.save_button, self.load_button], [self.apply_button, self.folder_button], margin=4
        ).addStretch()
        runner.on(self.save_button.clicked, self.ask_where_to_save, _MODELS, ".vicinal", self._save)
        runner.on(self.load_button.clicked, self.ask_for_file, _MODELS, self._load)
        runner.on(self.apply_button.clicked, trainer.apply)
        title = "The folder of images to label"
        runner.on(self.folder_button.clicked, self.ask_for_folder, title, self._ask_for_output)
        for signal in trainer.inputs.changed, runner.changed:
            signal.connect(self._enable)
        self._enable()

    def _enable(self) -> None:
        can_run = not self.runner.is_busy and self.trainer.model is not None
        self.load_button.setEnabled(not self.runner.is_busy)
        self.save_button.setEnabled(can_run)
        self.folder_button.setEnabled(can_run)
        self.apply_button.setEnabled(can_run and bool(self.trainer.inputs.selection.ticked))

    def _save(self, path: Path) -> None:
        if path.suffix == projects.SUFFIX:
            raise InputError(f"{path.name} is named like a project. End it in .vicinal.")
        check_model_file(path, [])
        self._with_latest_strokes("Save model", partial(self._write, path))

    def _with_latest_strokes(self, title: str, action: Callable[[], None]) -> None:
        """Training may take minutes, or replace a loaded model, so that is the user's choice."""
        if not self.trainer.is_behind():
            action()
            return
        box = self.confirm(title, "The model may lack the latest strokes.", action)
        box.button(QMessageBox.StandardButton.Ok).setText("Go on without them")
        train = box.addButton("Train first", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(train)
        self.runner.on(train.clicked, self.trainer.train, action)

    def _write(self, path: Path) -> None:
        def write() -> None:
            with drafting([path]) as (draft,):
                model.save(draft)

        assert self.trainer.model is not None
        model = copy(self.trainer.model)
        behind = ", without the latest strokes" * self.trainer.is_behind()
        message = (
            f"Saved{behind}. To label more, run in its folder:\n"
            f'vicinal predict "{path.name}" IMAGES -o LABELS'
        )
        self.runner.start("Saving", write, lambda _: message)

    def _load(self, path: Path) -> None:
        def adopt(model: PixelLabeler) -> str:
            self.trainer.take_over(model)
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(rounds.open_model, path), adopt)

    def _ask_for_output(self, source: Path) -> None:
        def label(output: Path) -> None:
            self._with_latest_strokes("Label a folder", partial(self._label_folder, source, output))

        self.ask_for_folder("The folder for the labels", label)

    def _label_folder(self, source: Path, output: Path) -> None:
        def tell(batch: Batch) -> str:
            done = f"Labeled {batch.labeled:,} file(s){behind}: {output}"
            # Each has a line of its own, but those of a long message are out of sight.
            if moved := sum(ASIDE in warning for warning in self.runner.warnings):
                done += f"\n{moved:,} file(s) were in the way, and are now in {ASIDE} there."
            if batch.failures:
                failed = f"{len(batch.failures):,} could not be labeled:"
                raise InputError("\n".join([done, failed, *batch.failures]))
            return done

        assert self.trainer.model is not None
        behind = ", without the latest strokes" * self.trainer.is_behind()
        # Files that name no axes have those that were picked for the one at hand.
        known = [notes(layer) for layer in self.trainer.inputs.selection.ticked[:1]]
        axes = next((k.axes for k in known if k.frames and k.frames[0].axes is None), "") or None
        model, scratch = copy(self.trainer.model), Path(self._scratch.name)
        job = partial(label_folder, model, source, output, scratch, axes)
        self.runner.start("Labeling files", job, tell, cancelled=_RESUMES)


@dataclass(frozen=True, eq=False)
class Objects:
    """A ``table`` as ``vicinal measure`` gives it, and its rows' ``numbers`` as an image."""

    table: pd.DataFrame
    numbers: NDArray
    is_timed: bool

    def place_of(self, row: int) -> NDArray:
        """Return the index of the object's middle."""
        time, number = self.table.loc[row, ["time", "object"]]
        frame = self.numbers[time] if self.is_timed else self.numbers
        middle = np.argwhere(frame == number).mean(axis=0).round()
        return np.append([time] * self.is_timed, middle).astype(int)


def find_objects(
    image: ImageFile, labels: NDArray, reading: Reading, stated: ImageFile | None = None
) -> Objects:
    """``labels`` have the image's axes but for C. Its file, if ``stated``, gives the units."""
    frames, tables, numbers = time_points(image), [], []
    is_timed = frames[0].is_timed
    with workspace(threads_of(None)) as work:
        for time, frame in enumerate(frames):
            raster = as_raster(labels[time] if is_timed else labels, "labels")
            axes = Axes.checked(str(frame.axes).replace("C", ""), raster)
            grid = placing.grid_of(stated or frame, axes) or Grid.of(len(axes.letters))
            picture = on_lattice(replace(frame, bands=(stated or frame).bands), axes)
            found = measured(Layer(raster, axes), picture, reading, grid, work)
            every = axes.restore(found.numbers(whole(axes.lattice))[..., None])[..., 0]
            numbers.append(every * np.isin(every, found.table["object"]))
            found.table.insert(0, "time", time)
            found.table.insert(found.table.columns.get_loc("size") + 2, "unit", grid.unit)
            tables.append(found.table)
    table = pd.concat(tables, ignore_index=True)
    return Objects(table, np.stack(numbers) if is_timed else numbers[0], is_timed)


class _Rows(QAbstractTableModel):
    def __init__(self, table: pd.DataFrame) -> None:
        super().__init__()
        self.table = table

    def rowCount(self, _: QModelIndex | None = None) -> int:
        return len(self.table)

    def columnCount(self, _: QModelIndex | None = None) -> int:
        return len(self.table.columns)

    def data(self, index: QModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role != Qt.ItemDataRole.DisplayRole:
            return None
        value = self.table.iat[index.row(), index.column()]
        return f"{value:.5g}" if isinstance(value, float) else str(value)

    def headerData(self, section: int, _: Any, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        return self.table.columns[section] if role == Qt.ItemDataRole.DisplayRole else None

    def sort(self, column: int, order: Any = Qt.SortOrder.AscendingOrder) -> None:
        if column >= 0:
            self.beginResetModel()
            is_rising = order == Qt.SortOrder.AscendingOrder
            self.table = self.table.sort_values(self.table.columns[column], ascending=is_rising)
            self.endResetModel()


class ObjectPanel(Panel):
    """Its table is of the labels that are shown, and goes when they change."""

    def __init__(self, trainer: Trainer) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer = trainer
        self.found: tuple[Channels, Objects] | None = None
        self.class_box = QComboBox(toolTip="The class whose pieces are the objects.")
        self.split_box = QCheckBox("Split touching", checked=True, toolTip="Cuts at their necks.")
        self.size_box = QSpinBox(prefix="At least ", suffix=" px", minimum=1, maximum=10**9)
        self.size_box.setValue(10)
        self.find_button, self.save_button = QPushButton("Find objects"), QPushButton("Save table…")
        self.view = QTableView(sortingEnabled=True, toolTip="Click a row to see its object.")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.verticalHeader().hide()
        self.lay_out(
            [self.class_box, self.split_box],
            [self.size_box, self.find_button, self.save_button],
            [self.view],
            margin=4,
        )
        runner.on(self.find_button.clicked, self._find)
        runner.on(self.save_button.clicked, self.ask_where_to_save, _TABLES, ".csv", self._save)
        self.view.clicked.connect(lambda index: runner.attempt(self._point_at, index.row()))
        for signal in trainer.changed, trainer.inputs.arrived:
            signal.connect(partial(self._list, None))
        for signal in trainer.changed, trainer.class_panel.changed:
            signal.connect(self._list_classes)
        runner.changed.connect(self._enable)
        self._list(None)

    def _enable(self) -> None:
        self.find_button.setEnabled(not self.runner.is_busy and self.trainer.shown is not None)
        self.save_button.setEnabled(self.found is not None)

    def _list_classes(self) -> None:
        model, picked = self.trainer.model, self.class_box.currentData()
        self.class_box.clear()
        for value in [] if model is None else model.classes_.astype(int).tolist():
            self.class_box.addItem(self.trainer.class_panel.classes.title(value), value)
        row = self.class_box.findData(picked)
        self.class_box.setCurrentIndex(row if row >= 0 else self.class_box.count() - 1)

    def _list(self, found: tuple[Channels, Objects] | None) -> None:
        self.found = found
        self._rows = _Rows(pd.DataFrame() if found is None else _shown_columns(found[1]))
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.setModel(self._rows)
        self.view.resizeColumnsToContents()
        self._enable()

    def _find(self) -> None:
        channels, labeling = self.trainer.result()
        value, name = self.class_box.currentData(), self.class_box.currentText()
        is_split, least = self.split_box.isChecked(), self.size_box.value()

        def show(objects: Objects) -> str:
            if channels.first not in self.trainer.inputs.selection.ticked:
                return "Another image was ticked meanwhile."
            self.trainer.results.show_objects(objects.numbers, channels)
            self._list((channels, objects))
            return f"Found {len(objects.table):,} object(s) of “{name}”."

        reading = Reading(False, [value], is_split, least, {value: name})
        job = partial(find_objects, channels.image(), labeling.labels, reading, channels.stated())
        self.runner.start("Measuring", job, show)

    def _point_at(self, row: int) -> None:
        assert self.found is not None
        (channels, objects), index = self.found, self._rows.table.index[row]
        across = objects.table["size"][index] ** (1 / (objects.numbers.ndim - objects.is_timed))
        self.trainer.results.point_at(channels, objects.place_of(index), _RING * across)

    def _save(self, path: Path) -> None:
        assert self.found is not None
        channels, objects = self.found
        check_table_name(path)
        check_outputs([path], [])
        table = objects.table.copy()
        table.insert(0, "file", channels.first.name)

        def write() -> None:
            with drafting([path]) as (draft,):
                write_values(draft, table)

        self.runner.start("Saving", write, lambda _: f"Saved {path.name}.")


def _shown_columns(objects: Objects) -> pd.DataFrame:
    return objects.table.drop(columns=["class", *["time"] * (not objects.is_timed)])
