"""A row for each class: a button that picks up its brush, its name, and its color."""

import numpy as np
from napari.layers import Labels
from qtpy.QtCore import Signal
from qtpy.QtGui import QColor, QIcon, QPixmap
from qtpy.QtWidgets import QColorDialog, QHBoxLayout, QLineEdit, QPushButton, QWidget

from vicinal.errors import InputError
from vicinal.io.images.image_file import Color
from vicinal.napari.input_panel import InputPanel
from vicinal.napari.layers import color_of, strokes_style
from vicinal.napari.painting import ClassLegend, Model, labels_of, painted_labels
from vicinal.napari.panel import Panel, scrolling_column

_VISIBLE_ROWS = 4
_MOST_SHOWN = 64  # A layer with more labels numbers objects, and wasn't painted.
_SELECTED = "QPushButton:checked { border: 1px solid palette(highlight); font-weight: bold; }"


class _ClassRow(QWidget):
    """The controls of one class."""

    def __init__(self, value: int) -> None:
        super().__init__()
        self.button = QPushButton(f"Paint {value}", checkable=True, styleSheet=_SELECTED)
        self.button.setMinimumWidth(10 * self.fontMetrics().averageCharWidth() + 20)
        self.name = QLineEdit(placeholderText=f"Name class {value}")
        self.color_button = QPushButton("Color…")
        self.remove_button = QPushButton("×", toolTip="Removes a class that has no strokes.")
        layout = QHBoxLayout(self)
        layout.setContentsMargins(0, 1, 0, 1)
        layout.setSpacing(4)
        for widget in self.button, self.name, self.color_button, self.remove_button:
            layout.addWidget(widget)

    def describe(self, name: str, color: Color) -> None:
        swatch = QPixmap(14, 14)
        swatch.fill(QColor(*color))
        self.button.setIcon(QIcon(swatch))
        if name != self.name.text():
            self.name.setText(name)


class ClassPanel(Panel):
    """Keeps the ``classes``, which all images share, and gives the strokes their colors."""

    changed = Signal()  # by the user, in a name or a color
    refreshed = Signal()  # in any way

    def __init__(self, inputs: InputPanel, classes: ClassLegend | None) -> None:
        super().__init__(inputs.runner)
        self.inputs = inputs
        self.classes = classes or ClassLegend({v: color_of(v) for v in (1, 2)})
        self.rows: dict[int, _ClassRow] = {}
        self._strokes: Labels | None = None
        self._area, self._column = scrolling_column()
        self._column.setSpacing(0)
        self.lay_out([self._area])
        inputs.changed.connect(self._follow_strokes)
        self._refresh()
        self._follow_strokes()

    def replace(self, classes: ClassLegend) -> None:
        self.classes = classes
        self._refresh()

    def include(self, values: list[int]) -> None:
        """Make a class of each label that isn't one yet."""
        known = self.classes.colors
        known |= {value: color_of(value) for value in values if value and value not in known}
        self._refresh()

    def take_from(self, model: Model) -> None:
        self.include(labels_of(model))
        self.classes.take_from(model)
        self._refresh()

    def add_class(self) -> None:
        self.include([value := self.classes.free_value()])
        if self.inputs.layers.ticked:
            self._paint(value)
        if row := self.rows.get(value):
            self._area.widget().adjustSize()
            self._area.ensureWidgetVisible(row)

    def leave_strokes(self) -> None:
        if self._strokes is not None:
            self._strokes.events.selected_label.disconnect(self._mark_brush)
        self._strokes = None

    def _follow_strokes(self) -> None:
        if (layer := self.inputs.layers.strokes) is self._strokes:
            return
        self.leave_strokes()
        self._strokes = layer
        if layer is not None:
            layer.events.selected_label.connect(self._mark_brush)
            found = painted_labels(layer.data) if type(layer.data) is np.ndarray else []
            if len(found) <= _MOST_SHOWN:
                self.include(found)
        self._mark_brush()

    def _refresh(self) -> None:
        classes = self.classes
        for value in self.rows.keys() - classes.colors.keys():
            gone = self.rows.pop(value)
            gone.setParent(None)
            gone.deleteLater()
        for place, value in enumerate(classes.values[:_MOST_SHOWN]):
            if value not in self.rows:
                self.rows[value] = row = _ClassRow(value)
                self._column.insertWidget(place, row)
                self.runner.on(row.button.clicked, self._paint, value)
                self.runner.on(row.name.editingFinished, self._rename, value)
                self.runner.on(row.color_button.clicked, self._ask_for_color, value)
                self.runner.on(row.remove_button.clicked, self._remove, value)
            self.rows[value].describe(classes.names.get(value, ""), classes.colors[value])
        height = self.fontMetrics().height() + 14
        for row in self.rows.values():
            row.setFixedHeight(height)
        self.setFixedHeight(height * min(len(self.rows), _VISIBLE_ROWS) + height // 4)
        for _, layer in self.inputs.layers.painted():
            if any(color_of(value, layer) != color for value, color in classes.colors.items()):
                layer.colormap = strokes_style(classes.colors)["colormap"]
        self._mark_brush()
        self.refreshed.emit()

    def _mark_brush(self) -> None:
        selected = None if self._strokes is None else self._strokes.selected_label
        for value, row in self.rows.items():
            row.button.setChecked(value == selected)

    def _paint(self, value: int) -> None:
        self._mark_brush()  # a click toggles the button, even if it then fails
        if self.inputs.layers.strokes is None:
            self.inputs.add_strokes()
        assert self._strokes is not None
        if value > np.iinfo(self._strokes.data.dtype).max:
            self._strokes.data = np.asarray(self._strokes.data, np.int32)
        self._strokes.selected_label, self._strokes.visible = value, True
        self.inputs.pick_up_brush()
        self._mark_brush()

    def _rename(self, value: int) -> None:
        if value in self.rows and self.rows[value].name.text() != self.classes.names.get(value, ""):
            try:
                self.classes.rename(value, self.rows[value].name.text())
            finally:
                self._refresh()
            self.changed.emit()

    def _ask_for_color(self, value: int) -> None:
        def recolor(color: QColor) -> None:
            self.classes.colors[value] = color.red(), color.green(), color.blue()
            self._refresh()
            self.changed.emit()

        dialog = QColorDialog(QColor(*self.classes.colors[value]), self)
        dialog.colorSelected.connect(recolor)
        dialog.finished.connect(dialog.deleteLater)
        dialog.open()

    def _remove(self, value: int) -> None:
        for layers, strokes in self.inputs.layers.painted():
            if (np.asarray(strokes.data) == value).any():
                raise InputError(
                    f"“{self.classes.title(value)}” is painted on “{layers[0].name}”. "
                    "Erase those strokes first."
                )
        self.classes.remove(value)
        self._refresh()
