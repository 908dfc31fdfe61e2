"""Numbers the objects of one class, and shows their table."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QCheckBox, QComboBox, QPushButton, QSpinBox, QTableView

from vicinal.formats.tables.files import write_values
from vicinal.measuring.objects import Reading
from vicinal.napari.channels import Channels
from vicinal.napari.panel import Panel
from vicinal.napari.trainer import Trainer
from vicinal.workflows.outputs import check_outputs, check_table_name, drafting
from vicinal.workflows.painting.objects import Objects, find_objects

_TABLES = "Tables (*.csv *.xlsx *.parquet)"
_RING = 3  # times an object's width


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
