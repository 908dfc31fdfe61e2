"""The part of the widget that says which layers are the image and its strokes."""

from collections.abc import Callable
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from numpy.typing import NDArray
from qtpy.QtCore import Qt, Signal
from qtpy.QtWidgets import (
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QWidget,
)

from vicinal._errors import InputError
from vicinal.napari.channels import Channels, possible_axes, shape_of, sized, spacing_of
from vicinal.napari.new_layers import image_layers
from vicinal.workflows.painting.files import Picture

_MEANINGS = {"T": "time", "C": "channels", "Z": "slices"}
_BRUSH_SIZE = 3
_VISIBLE_ROWS = 3


class Inputs(QWidget):
    """Lists the viewer's layers, but for those that ``is_result`` names."""

    changed = Signal()
    painted = Signal()  # the strokes may have changed

    def __init__(self, viewer: Viewer, is_result: Callable[[Layer], bool]) -> None:
        super().__init__()
        self.viewer, self._is_result = viewer, is_result
        # In the order of arrival, so that moving a layer doesn't change the channels' order.
        self._images: list[Image] = []
        self._ticked: set[Image] = set()
        self._labels: list[Labels] = []
        self._options: list[str] = []

        self.image_list = QListWidget(toolTip="Tick one layer, or each channel of one image.")
        self.image_list.setFixedHeight(_VISIBLE_ROWS * (self.fontMetrics().height() + 8))
        self.open_image_button = QPushButton(
            "Open image…", toolTip="Reads a file's channels and spacing as vicinal predict does."
        )
        self.axes_box, self.spacing_label = QComboBox(), QLabel()
        self.spacing_label.setToolTip("The layer's scale. Only the ratios count.")
        self.strokes_box = QComboBox(toolTip="A labels layer. Label 0 means unpainted.")
        self.strokes_box.setSizeAdjustPolicy(
            QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
        )
        self.new_strokes_button = QPushButton("New", toolTip="Adds a layer that fits the image.")
        self.open_strokes_button = QPushButton("Open…", toolTip="Reads saved strokes or a mask.")
        strokes = QHBoxLayout()
        strokes.addWidget(self.strokes_box, stretch=1)
        strokes.addWidget(self.new_strokes_button)
        strokes.addWidget(self.open_strokes_button)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.form.addRow("Image", self.image_list)
        self.form.addRow("", self.open_image_button)
        self.form.addRow("Axes", self.axes_box)
        self.form.addRow("Spacing", self.spacing_label)
        self.form.addRow("Strokes", strokes)

        self.image_list.itemChanged.connect(self._tick)
        self.axes_box.activated.connect(self._refresh)
        viewer.layers.events.inserted.connect(self._on_inserted)
        viewer.layers.events.removed.connect(self._on_removed)
        for layer in viewer.layers:
            self._take(layer)
        self._refresh()

    def channels(self) -> Channels:
        return Channels(self._ticked_layers(), self.axes_box.currentData())

    @property
    def has_image(self) -> bool:
        return bool(self._ticked)

    @property
    def strokes_layer(self) -> Labels | None:
        return self._labels[self.strokes_box.currentIndex()] if self._labels else None

    def add_image(self, picture: Picture) -> None:
        self._ticked.clear()
        for data, arguments, _ in image_layers(picture):
            self.viewer.add_image(data, **arguments)
        self.viewer.reset_view()

    def add_strokes(self, values: NDArray | None = None, name: str = "strokes") -> None:
        """Add a labels layer on the image, and pick up the brush."""
        channels = self.channels()
        values = np.zeros(channels.shape, np.uint8) if values is None else values
        if values.shape != channels.shape:
            raise InputError(
                f"{name} has the size {sized(values.shape)}, but “{channels.first.name}” has "
                f"{sized(channels.shape)}. Check the axes, or open this image's own strokes."
            )
        data = np.array(channels.as_layer(values))
        layer = self.viewer.add_labels(data, name=name, opacity=1, **channels.placement())
        layer.brush_size = _BRUSH_SIZE
        self.strokes_box.setCurrentIndex(self._labels.index(layer))
        self.pick_up_brush()

    def pick_up_brush(self) -> None:
        if (layer := self.strokes_layer) is not None:
            self.viewer.layers.selection.active, layer.mode = layer, "paint"

    def _ticked_layers(self) -> list[Image]:
        return [layer for layer in self._images if layer in self._ticked]

    def _on_inserted(self, event: Any) -> None:
        self._take(event.value)
        self._refresh()

    def _take(self, layer: Layer) -> None:
        if self._is_result(layer):
            return
        layer.events.name.connect(self._refresh)
        if isinstance(layer, Labels):
            self._labels.append(layer)
            self.strokes_box.addItem(layer.name)
            if layer.source.sample:  # samples are small, and can't set their own brush
                layer.brush_size = _BRUSH_SIZE
            layer.events.paint.connect(self._on_paint)
            layer.events.set_data.connect(self._on_paint)  # undo and redo send only this
        elif isinstance(layer, Image):
            # napari blends the further channels of an image additively.
            is_channel = layer.blending == "additive" and self._images[-1:] == [
                each for each in self._ticked_layers()[-1:] if shape_of(each) == shape_of(layer)
            ]
            if is_channel or not self._ticked:
                self._ticked.add(layer)
            self._images.append(layer)
            self.image_list.addItem(QListWidgetItem())
            layer.events.scale.connect(self._refresh)
            layer.events.data.connect(self._refresh)

    def _on_removed(self, event: Any) -> None:
        layer = event.value
        if layer in self._labels:
            self.strokes_box.removeItem(self._labels.index(layer))
            self._labels.remove(layer)
        elif layer in self._images:
            self.image_list.takeItem(self._images.index(layer))
            self._images.remove(layer)
            self._ticked.discard(layer)
        self._refresh()

    def _on_paint(self) -> None:
        self.painted.emit()

    def _tick(self, item: QListWidgetItem) -> None:
        layer = self._images[self.image_list.row(item)]
        is_ticked = item.checkState() == Qt.CheckState.Checked
        (self._ticked.add if is_ticked else self._ticked.discard)(layer)
        self._refresh()

    def _refresh(self) -> None:
        ticked = self._ticked_layers()
        self.image_list.blockSignals(True)
        for row, layer in enumerate(self._images):
            item, is_numbered = self.image_list.item(row), len(ticked) > 1 and layer in ticked
            item.setText(f"{ticked.index(layer) + 1}. {layer.name}" if is_numbered else layer.name)
            item.setCheckState(
                Qt.CheckState.Checked if layer in ticked else Qt.CheckState.Unchecked
            )
        self.image_list.blockSignals(False)
        for row, layer in enumerate(self._labels):
            self.strokes_box.setItemText(row, layer.name)

        options = possible_axes(ticked[0]) if ticked else []
        if options != self._options:
            self._options = options
            self.axes_box.clear()
            for axes in options:
                meanings = ", ".join(_MEANINGS[letter] for letter in axes[:-2])
                self.axes_box.addItem(f"{axes}: {meanings}", axes)
        self.form.setRowVisible(self.axes_box, len(options) > 1)
        spacing = spacing_of(ticked[0], self.axes_box.currentData()) if options else None
        self.spacing_label.setText("none: all axes alike" if spacing is None else sized(spacing))
        self.changed.emit()
