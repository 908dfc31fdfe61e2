"""The Model and Objects tabs: save, load and run a model, and list the objects that it finds."""

from copy import copy
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QMessageBox, QSpinBox, QTableView

from vicinal.errors import InputError
from vicinal.io.outputs import ASIDE, check_model_file, check_outputs, check_table_name, drafting
from vicinal.io.resuming import Outcome
from vicinal.io.tables.files import write_values
from vicinal.labeling import PixelLabeler
from vicinal.measuring.objects import ObjectDefinition
from vicinal.napari import painting, projects
from vicinal.napari.layers import LayeredImage, info
from vicinal.napari.painting import FoundObjects, find_objects, label_folder, labels_of
from vicinal.napari.panel import Action, Panel
from vicinal.napari.training_panel import TrainingPanel

_MODELS = "Vicinal models (*.vicinal)"
_RESUMES = "Cancelled. The finished files are kept; label the same folder again to go on."
_TABLES = "Tables (*.csv *.xlsx *.parquet)"
_RING = 3  # times an object's width


class ModelPanel(Panel):
    """Its buttons work on the model of the ``trainer``."""

    def __init__(self, trainer: TrainingPanel) -> None:
        super().__init__(trainer.runner)
        self.trainer = trainer
        self._scratch = TemporaryDirectory(prefix="vicinal-")
        save = self.job_button(
            "Save model…",
            lambda: self.ask_where_to_save(_MODELS, ".vicinal", self._save),
            needs=lambda: trainer.model,
        )
        load = self.job_button("Load model…", lambda: self.ask_for_file(_MODELS, self._load))
        apply = self.job_button(
            "Apply",
            trainer.apply,
            needs=lambda: trainer.model and trainer.inputs.layers.ticked,
            tip="Labels the ticked image, without training.",
        )
        folder = self.job_button(
            "Label a folder…",
            lambda: self.ask_for_folder("The folder of images to label", self._ask_for_output),
            needs=lambda: trainer.model,
            tip="Writes each image's labels, as vicinal predict does.",
        )
        self.lay_out([save, load], [apply, folder], margin=4).addStretch()

    def _save(self, path: Path) -> None:
        if path.suffix == projects.SUFFIX:
            raise InputError(f"{path.name} is named like a project. End it in .vicinal.")
        check_model_file(path, [])
        self._with_latest_strokes("Save model", partial(self._write, path))

    def _with_latest_strokes(self, title: str, action: Action) -> None:
        """Training may take minutes, or replace a loaded model, so that is the user's choice."""
        if not self.trainer.is_out_of_date():
            action()
            return
        box = self.confirm(title, "The model may lack the latest strokes.", action)
        box.button(QMessageBox.StandardButton.Ok).setText("Go on without them")
        train = box.addButton("Train first", QMessageBox.ButtonRole.AcceptRole)
        box.setDefaultButton(train)
        self.runner.on(train.clicked, self.trainer.train, action)

    def _model_and_caveat(self) -> tuple[PixelLabeler, str]:
        """Return a copy of the model for a job, and words to add to that job's message."""
        assert self.trainer.model is not None
        caveat = ", without the latest strokes" if self.trainer.is_out_of_date() else ""
        return copy(self.trainer.model), caveat

    def _write(self, path: Path) -> None:
        def write() -> None:
            with drafting([path]) as (draft,):
                model.save(draft)

        model, caveat = self._model_and_caveat()
        message = (
            f"Saved{caveat}. To label more, run in its folder:\n"
            f'vicinal predict "{path.name}" IMAGES -o LABELS'
        )
        self.runner.start("Saving", write, lambda _: message)

    def _load(self, path: Path) -> None:
        def adopt(model: PixelLabeler) -> str:
            self.trainer.use_model(model)
            return f"Loaded {path.name}. Click Apply to label the image."

        self.runner.start("Reading", partial(painting.open_model, path), adopt)

    def _ask_for_output(self, source: Path) -> None:
        def label(output: Path) -> None:
            self._with_latest_strokes("Label a folder", partial(self._label_folder, source, output))

        self.ask_for_folder("The folder for the labels", label)

    def _label_folder(self, source: Path, output: Path) -> None:
        def tell(outcome: Outcome) -> str:
            done = f"Labeled {outcome.labeled:,} file(s){caveat}: {output}"
            # Each moved file has its own warning, but a long message hides most of its lines.
            if moved := sum(ASIDE in warning for warning in self.runner.warnings):
                done += f"\n{moved:,} file(s) were in the way, and are now in {ASIDE} there."
            if outcome.failures:
                failed = f"{len(outcome.failures):,} could not be labeled:"
                raise InputError("\n".join([done, failed, *outcome.failures]))
            return done

        model, caveat = self._model_and_caveat()
        # Files that name no axes have those that were picked for the ticked image.
        known = [info(layer) for layer in self.trainer.inputs.layers.ticked[:1]]
        axes = next((k.axes for k in known if k.frames and k.frames[0].axes is None), "") or None
        job = partial(label_folder, model, source, output, Path(self._scratch.name), axes)
        self.runner.start("Labeling files", job, tell, cancelled=_RESUMES)


class ObjectPanel(Panel):
    """Lists the objects of the labels that are shown. The list is cleared when those change."""

    def __init__(self, trainer: TrainingPanel) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer = trainer
        self.found: tuple[LayeredImage, FoundObjects] | None = None
        self.class_box = QComboBox(toolTip="The class whose pieces are the objects.")
        self.split_box = QCheckBox("Split touching", checked=True, toolTip="Cuts at their necks.")
        self.size_box = QSpinBox(prefix="At least ", suffix=" px", minimum=1, maximum=10**9)
        self.size_box.setValue(10)
        find = self.job_button("Find objects", self._find, needs=lambda: trainer.shown)
        self.save_button = self.button(
            "Save table…", lambda: self.ask_where_to_save(_TABLES, ".csv", self._save)
        )
        self.view = QTableView(sortingEnabled=True, toolTip="Click a row to see its object.")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.verticalHeader().hide()
        self.lay_out(
            [self.class_box, self.split_box],
            [self.size_box, find, self.save_button],
            [self.view],
            margin=4,
        )
        self.view.clicked.connect(lambda index: runner.attempt(self._point_at, index.row()))
        for signal in trainer.changed, trainer.inputs.turned:
            signal.connect(partial(self._list, None))
        for signal in trainer.changed, trainer.class_panel.changed:
            signal.connect(self._list_classes)
        self._list(None)

    def _list_classes(self) -> None:
        model, picked = self.trainer.model, self.class_box.currentData()
        self.class_box.clear()
        for value in [] if model is None else labels_of(model):
            self.class_box.addItem(self.trainer.class_panel.classes.title(value), value)
        row = self.class_box.findData(picked)
        self.class_box.setCurrentIndex(row if row >= 0 else self.class_box.count() - 1)

    def _list(self, found: tuple[LayeredImage, FoundObjects] | None) -> None:
        self.found = found
        self._rows = _TableModel(pd.DataFrame() if found is None else found[1].shown_columns())
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.setModel(self._rows)
        self.view.resizeColumnsToContents()
        self.save_button.setEnabled(found is not None)

    def _find(self) -> None:
        image, prediction = self.trainer.result()
        value, name = self.class_box.currentData(), self.class_box.currentText()
        is_split, least = self.split_box.isChecked(), self.size_box.value()

        def show(objects: FoundObjects) -> str:
            if image.first not in self.trainer.inputs.layers.ticked:
                return "Another image was ticked meanwhile."
            self.trainer.results.show_objects(objects.numbers, image)
            self._list((image, objects))
            return f"Found {len(objects.table):,} object(s) of “{name}”."

        definition = ObjectDefinition(False, [value], is_split, least, {value: name})
        file, metadata = image.as_file(), image.file_metadata()
        job = partial(find_objects, file, prediction.labels, definition, metadata)
        self.runner.start("Measuring", job, show)

    def _point_at(self, row: int) -> None:
        assert self.found is not None
        (image, objects), index = self.found, self._rows.table.index[row]
        place, width = objects.locate(index)
        self.trainer.results.point_at(image, place, _RING * width)

    def _save(self, path: Path) -> None:
        assert self.found is not None
        image, objects = self.found
        check_table_name(path)
        check_outputs([path], [])
        table = objects.table.copy()
        table.insert(0, "file", image.first.name)

        def write() -> None:
            with drafting([path]) as (draft,):
                write_values(draft, table)

        self.runner.start("Saving", write, lambda _: f"Saved {path.name}.")


class _TableModel(QAbstractTableModel):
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
