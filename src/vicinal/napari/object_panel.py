"""The Objects tab: find the objects, list them, and follow them through time."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from qtpy.QtCore import QAbstractTableModel, QModelIndex, Qt
from qtpy.QtWidgets import QListWidget, QListWidgetItem, QTableView

from vicinal.io.outputs import check_outputs, check_table_name, drafting
from vicinal.io.tables.files import write_values
from vicinal.labeling import PixelLabeler
from vicinal.measuring.objects import ObjectDefinition
from vicinal.napari import tracks
from vicinal.napari.layers import LayeredImage
from vicinal.napari.objects import FoundObjects, ObjectLabeling, find_objects
from vicinal.napari.painting import labels_of
from vicinal.napari.panel import Panel
from vicinal.napari.training_panel import OBJECTS, TrainingPanel

_TABLES = "Tables (*.csv *.xlsx *.parquet)"
_SPECK = 10  # pixels
_RING = 3  # times an object's width
_CHECKED, _UNCHECKED = Qt.CheckState.Checked, Qt.CheckState.Unchecked


class ObjectPanel(Panel):
    """Lists the objects of the labels that are shown. The list is cleared when those change."""

    def __init__(self, trainer: TrainingPanel) -> None:
        super().__init__(runner := trainer.runner)
        self.trainer = trainer
        self.found: tuple[LayeredImage, FoundObjects] | None = None
        self.class_list = QListWidget(
            toolTip="Ticked classes are objects, and the others background."
        )
        self.class_list.setFlow(QListWidget.Flow.LeftToRight)
        self.class_list.setFixedHeight(2 * self.fontMetrics().height() + 8)
        find = self.job_button("Find objects", self._find, lambda: trainer.inputs.layers.ticked)
        track = self.job_button(
            "Track",
            self._track,
            needs=lambda: self.found and self.found[1].is_timed,
            tip="Follows the objects of a time-lapse. It needs the extra tracking.",
        )
        open_tracks = self.job_button(
            "Open tracks…",
            lambda: self.ask_for_file(_TABLES, self._open_tracks),
            tip="Shows a table from vicinal predict --track.",
        )
        self.save_button = self.button(
            "Save table…", lambda: self.ask_where_to_save(_TABLES, ".csv", self._save)
        )
        self.view = QTableView(sortingEnabled=True, toolTip="Click a row to see its object.")
        self.view.setSelectionBehavior(QTableView.SelectionBehavior.SelectRows)
        self.view.verticalHeader().hide()
        self.lay_out(
            [self.class_list], [find, self.save_button], [track, open_tracks], [self.view], margin=4
        )
        self.view.clicked.connect(lambda index: runner.attempt(self._point_at, index.row()))
        self.class_list.itemChanged.connect(self._tick)
        trainer.inputs.turned.connect(partial(self._list, None))
        trainer.changed.connect(self._follow_result)
        trainer.class_panel.refreshed.connect(self._list_classes)
        self._list(None)

    def _list_classes(self) -> None:
        classes, ticked = self.trainer.class_panel.classes, self.trainer.object_classes()
        self.class_list.clear()
        for value in classes.values:
            item = QListWidgetItem(classes.title(value))
            item.setCheckState(_CHECKED if value in ticked else _UNCHECKED)
            self.class_list.addItem(item)

    def _tick(self, item: QListWidgetItem) -> None:
        value = self.trainer.class_panel.classes.values[self.class_list.row(item)]
        self.trainer.is_object[value] = item.checkState() == _CHECKED

    def _follow_result(self) -> None:
        self._list_classes()
        image, prediction = self.trainer.shown or (None, None)
        if image is not None and isinstance(prediction, ObjectLabeling):
            self._list((image, prediction.objects))
        else:
            self._list(None)

    def _list(self, found: tuple[LayeredImage, FoundObjects] | None) -> None:
        self.found = found
        self._rows = _TableModel(pd.DataFrame() if found is None else found[1].shown_columns())
        self.view.horizontalHeader().setSortIndicator(-1, Qt.SortOrder.AscendingOrder)
        self.view.setModel(self._rows)
        self.view.resizeColumnsToContents()
        self.save_button.setEnabled(found is not None)
        self.runner.update_buttons()

    def _find(self) -> None:
        """Train a model of objects. Without strokes, go by the model that was loaded."""
        trainer = self.trainer
        if trainer.model is None or trainer.inputs.training_images():
            trainer.preset_box.setCurrentIndex(trainer.preset_box.findData(OBJECTS))
            trainer.train()
        elif isinstance(trainer.model, PixelLabeler) and trainer.shown:
            self._list_pieces(trainer.model)
        else:
            trainer.apply()

    def _list_pieces(self, model: PixelLabeler) -> None:
        image, prediction = self.trainer.result()

        def show(objects: FoundObjects) -> str:
            if image.first not in self.trainer.inputs.layers.ticked:
                return "Another image was ticked meanwhile."
            self.trainer.results.show_objects(objects.numbers, image)
            self._list((image, objects))
            return f"Found {len(objects.table):,} piece(s). To part touching ones, paint strokes."

        values = [value for value in self.trainer.object_classes() if value in labels_of(model)]
        definition = ObjectDefinition(
            False, values, False, _SPECK, self.trainer.class_panel.classes.names
        )
        file, metadata = image.as_file(), image.file_metadata()
        job = partial(find_objects, file, prediction.labels, definition, metadata)
        self.runner.start("Measuring", job, show)

    def _track(self) -> None:
        assert self.found is not None
        image, objects = self.found

        def show(table: pd.DataFrame) -> str:
            if self.found is None or self.found[1] is not objects:
                return "The objects have changed meanwhile."
            self._list((image, replace(objects, table=table)))
            self.trainer.results.show_tracks(*tracks.in_pixels(table, objects.numbers), image)
            return f"Found {table['track'].nunique():,} track(s)."

        self.runner.start("Tracking", partial(tracks.tracked, objects.table, objects.numbers), show)

    def _open_tracks(self, path: Path) -> None:
        def show(layers: list[tracks.LayerData]) -> str:
            for data, style, _ in layers:
                self.trainer.inputs.viewer.add_tracks(data, **style)
            return f"Opened {path.name}."

        self.runner.start("Reading", partial(tracks.read, path), show)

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
        table.insert(0, "file", image.name)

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
