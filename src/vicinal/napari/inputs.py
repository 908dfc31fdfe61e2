"""The part of the widget that says which layers are the image and its strokes."""

from html import escape
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Image, Labels, Layer
from napari.utils.events import disconnect_events
from numpy.typing import NDArray
from qtpy.QtCore import Qt, QTimer, Signal
from qtpy.QtWidgets import (
    QCheckBox,
    QComboBox,
    QFormLayout,
    QHBoxLayout,
    QLabel,
    QListWidget,
    QListWidgetItem,
    QPushButton,
    QWidget,
)

from vicinal.errors import InputError
from vicinal.napari.layers import (
    Channels,
    Origin,
    axes_of,
    image_layers,
    is_result,
    notes,
    possible_axes,
    size_of,
    sized,
    strokes_looks,
)
from vicinal.napari.painting import Picture
from vicinal.napari.panel import bring_back, bring_to_top, frame, put_away
from vicinal.napari.selection import Selection

_MEANINGS = {"T": "time", "C": "channels", "Z": "slices"}
_BRUSH_SIZE = 3
_VISIBLE_ROWS = 3


class Inputs(QWidget):
    """Lists the viewer's layers, but for the plugin's results."""

    changed = Signal()
    arrived = Signal()  # at another image
    painted = Signal()  # the strokes may have changed

    def __init__(self, viewer: Viewer) -> None:
        super().__init__()
        self.viewer = viewer

        self.image_list = QListWidget(toolTip="The image to paint on and to label.")
        self.image_list.setFixedHeight(_VISIBLE_ROWS * (self.fontMetrics().height() + 8))
        self.open_image_button = QPushButton(
            "Open images…", toolTip="Reads files' channels and spacing as vicinal predict does."
        )
        self.back_button = QPushButton("Back", toolTip="Turns to the image before, and labels it.")
        self.next_button = QPushButton("Next", toolTip="Turns to the next image, and labels it.")
        images = QHBoxLayout()
        images.addWidget(self.open_image_button, stretch=1)
        images.addWidget(self.back_button)
        images.addWidget(self.next_button)
        self.join_box = QComboBox(
            toolTip="Makes a layer a further channel of the ticked image, such as another stain.\n"
            "To learn from several images, paint each one instead.",
            placeholderText="Join a layer…",
        )
        self.split_button = QPushButton("Split", toolTip="Makes each channel an image of its own.")
        self.axes_box, self.spacing_label = QComboBox(), QLabel()
        self.spacing_label.setToolTip(
            "The layer's scale. An image of another pixel size is labeled at the model's.\n"
            "Where it isn't known, Train takes all axes alike, and Apply takes the model's."
        )
        self.strokes_box = QComboBox(
            toolTip="The ticked image's labels layer. Label 0 means unpainted.",
            placeholderText="none yet",
        )
        for box in self.join_box, self.strokes_box:
            box.setSizeAdjustPolicy(
                QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon
            )
        self.new_strokes_button = QPushButton("New", toolTip="Adds a layer that fits the image.")
        self.open_strokes_button = QPushButton("Open…", toolTip="Reads saved strokes or a mask.")
        self.all_box = QCheckBox("Learn from all painted images", checked=True)
        self.all_box.setToolTip("All open ones with as many channels and dimensions as this one.")
        self._channels_row = QHBoxLayout()
        self._channels_row.addWidget(self.join_box, stretch=1)
        self._channels_row.addWidget(self.split_button)
        strokes = QHBoxLayout()
        strokes.addWidget(self.strokes_box, stretch=1)
        strokes.addWidget(self.new_strokes_button)
        strokes.addWidget(self.open_strokes_button)
        self.form = QFormLayout(self)
        self.form.setContentsMargins(0, 0, 0, 0)
        self.form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        self.form.addRow("Images", self.image_list)
        self.form.addRow("", images)
        self.form.addRow("Channels", self._channels_row)
        self.form.addRow("Axes", self.axes_box)
        self.form.addRow("Spacing", self.spacing_label)
        self.form.addRow("Strokes", strokes)
        self.form.addRow("", self.all_box)

        self.image_list.itemChanged.connect(self._tick)
        self.back_button.clicked.connect(lambda: self._step(-1))
        self.next_button.clicked.connect(lambda: self._step(1))
        self.join_box.activated.connect(self._join)
        self.split_button.clicked.connect(self._split)
        self.axes_box.activated.connect(self._pick_axes)
        self.strokes_box.activated.connect(self._pick_strokes)
        # Showing one layer alone changes the others one by one, so wait for the last.
        self._eyes = QTimer(self, singleShot=True, interval=0)
        self._eyes.timeout.connect(self._follow_eyes)
        self.follow_viewer()

    def follow_viewer(self) -> None:
        layers = self.viewer.layers
        layers.events.inserted.connect(self._on_inserted)
        layers.events.removed.connect(self._on_removed)
        self.selection = Selection()
        self._in_front: list[Image] = []
        for layer in sorted(layers, key=lambda each: notes(each).arrived or np.inf):
            self._take(layer)
        self.selection.resume()
        self._refresh()
        if self._is_covered():
            self._uncover()
        self._eyes.start()

    def leave_viewer(self) -> None:
        """A closed widget lives on, and would pair new strokes with its own image."""
        self._eyes.stop()
        self.viewer.layers.events.inserted.disconnect(self._on_inserted)
        self.viewer.layers.events.removed.disconnect(self._on_removed)
        for layer in self.viewer.layers:
            disconnect_events(layer.events, self)

    def channels(self) -> Channels:
        return Channels(self.selection.ticked)

    def lessons(self) -> list[tuple[Channels, Labels]]:
        """Return the images to learn from, with their strokes."""
        current = self.channels()
        found = [(Channels(layers), strokes) for layers, strokes in self.selection.painted()]
        if self.all_box.isChecked():
            return [(channels, strokes) for channels, strokes in found if channels.is_like(current)]
        return [
            (channels, strokes) for channels, strokes in found if channels.first is current.first
        ]

    def add_image(self, picture: Picture, path: Path | None) -> list[Image]:
        layers = [self.viewer.add_image(data, **looks) for data, looks, _ in image_layers(picture)]
        for known in map(notes, layers):
            known.frames = picture.frames
            if path is not None:
                known.origin = Origin(path, picture.name, picture.values.shape, len(layers))
            known.has_spacing = bool(picture.spacing)
            known.ends_in_channels = (picture.axes or "").endswith("C")
        self.selection.tick(layers[0])
        self.selection.join(layers)
        self._refresh()
        return layers

    def turn_to(self, layer: Image) -> None:
        """Tick a layer's image and show it alone, in the last one's view if it is as large."""
        before = self.selection.ticked
        self.selection.tick(layer)
        for each in self.selection.images:
            (bring_back if each in self.selection.ticked else put_away)(each)
        layer.visible |= not any(each.visible for each in self.selection.ticked)
        self._refresh()
        self._uncover()
        if (
            layer in before
            or not before
            or not np.array_equal(before[0].extent.world, layer.extent.world)
        ):
            frame(self.viewer, layer)
        self.image_list.scrollToItem(self.image_list.item(self.selection.images.index(layer)))
        self.arrived.emit()

    def add_strokes(self, values: NDArray | None = None, name: str = "strokes") -> None:
        """Add a labels layer on the image, and pick up the brush."""
        channels = self.channels()
        values = np.zeros(channels.shape, np.uint8) if values is None else values
        if values.shape != channels.shape:
            raise InputError(
                f"{name} has the size {sized(values.shape)}, but “{channels.first.name}” has "
                f"{sized(channels.shape)}. Check the axes, or open this image's own strokes."
            )
        if max(self.selection.images, key=self.viewer.layers.index) not in channels.layers:
            self._uncover()
        data = np.array(channels.as_layer(values))
        layer = self.viewer.add_labels(data, name=name, **strokes_looks(), **channels.placement())
        layer.brush_size = _BRUSH_SIZE
        self.selection.pick(layer)
        self._refresh()
        self.pick_up_brush()

    def pick_up_brush(self) -> None:
        if self._is_covered():
            self._uncover()
        elif (layer := self.selection.strokes) is not None:
            self.viewer.layers.selection.active, layer.mode = layer, "paint"

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        self._take(layer)
        self._refresh()
        if layer in self.selection.ticked:
            self.image_list.scrollToBottom()
        if isinstance(layer, Labels) and layer.source.sample:  # it can't set these itself
            layer.brush_size, layer.mode = _BRUSH_SIZE, "paint"
            frame(self.viewer, layer)

    def _take(self, layer: Layer) -> None:
        if is_result(layer) or not isinstance(layer, Image | Labels):
            return
        self.selection.add(layer)
        layer.events.name.connect(self._refresh)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_paint)
            layer.events.set_data.connect(self._on_paint)  # undo and redo send only this
        else:
            layer.events.scale.connect(self._refresh)
            layer.events.units.connect(self._refresh)
            layer.events.visible.connect(self._on_eye)
            layer.events.data.connect(self._on_new_pixels)

    def _on_removed(self, event: Any) -> None:
        disconnect_events(event.value.events, self)
        self.selection.remove(event.value)
        self._refresh()

    def _on_new_pixels(self, event: Any) -> None:
        notes(event.source).origin = None
        self._refresh()

    def _on_paint(self) -> None:
        self.painted.emit()

    def _on_eye(self) -> None:
        self._eyes.start()

    def _follow_eyes(self) -> None:
        """Turn to an image that is shown in place of the ticked one, to give it the strokes."""
        ticked, others = self.selection.ticked, self.selection.others_in_sight()
        if ticked and others and not any(layer.visible for layer in ticked):
            self.turn_to(max(others, key=self.viewer.layers.index))

    def _is_covered(self) -> bool:
        ticked, place = self.selection.ticked, self.viewer.layers.index
        return any(layer.visible for layer in ticked) and any(
            place(other) > max(map(place, ticked)) and other.blending != "additive"
            for other in self.selection.others_in_sight()
        )

    def _tick(self, item: QListWidgetItem) -> None:
        layer = self.selection.images[self.image_list.row(item)]
        if item.checkState() == Qt.CheckState.Checked:
            self.turn_to(layer)
        else:
            self.selection.tick(None)
            self._refresh()

    def _step(self, by: int) -> None:
        images, ticked = self.selection.separate_images(), self.selection.ticked
        self.turn_to(images[(images.index(ticked) + by) % len(images) if ticked else 0][0])

    def _uncover(self) -> None:
        """Lift the ticked image over the others, so that what is painted is what is seen."""
        strokes = self.selection.strokes
        bring_to_top(self.viewer, self.selection.ticked + ([] if strokes is None else [strokes]))
        self.pick_up_brush()

    def _join(self, row: int) -> None:
        bring_back(layer := self.selection.joinable()[row])
        self.selection.join([layer])
        self._refresh()

    def _split(self) -> None:
        self.selection.split()
        self._refresh()
        self._uncover()

    def _pick_strokes(self, row: int) -> None:
        self.selection.pick(self.selection.labels[row])
        self.selection.labels[row].visible = True
        self._refresh()

    def _pick_axes(self, row: int) -> None:
        for layer in self.selection.ticked:
            notes(layer).axes = self.axes_box.itemData(row)
        self._refresh()

    def _refresh(self) -> None:
        selection = self.selection
        self._list_images()
        self._show_own_strokes()
        for button in self.back_button, self.next_button:
            button.setEnabled(len(selection.separate_images()) > 1)
        self.join_box.clear()
        self.join_box.addItems([layer.name for layer in selection.joinable()])
        self.join_box.setEnabled(self.join_box.count() > 0)
        self.split_button.setEnabled(len(selection.ticked) > 1)
        can_change = self.join_box.count() > 0 or len(selection.ticked) > 1
        self.form.setRowVisible(self._channels_row, can_change)

        self.strokes_box.clear()
        for layer in selection.labels:
            owner = selection.owner_of(layer)
            is_others = owner and owner != selection.ticked
            self.strokes_box.addItem(
                f"Take “{layer.name}” from “{owner[0].name}”" if is_others else layer.name
            )
        choices = self.strokes_box.view()
        choices.setMinimumWidth(max(choices.sizeHintForColumn(0), 0))
        row = -1 if selection.strokes is None else selection.labels.index(selection.strokes)
        self.strokes_box.setCurrentIndex(row)
        n_others = len(selection.painted()) - (selection.strokes is not None)
        self.form.setRowVisible(self.all_box, n_others > 0)

        self.axes_box.clear()
        size = None
        if ticked := selection.ticked:
            for axes in possible_axes(ticked[0]):
                meanings = ", ".join(_MEANINGS[letter] for letter in axes[:-2])
                self.axes_box.addItem(f"{axes}: {meanings}", axes)
            if axes := axes_of(ticked[0]):
                self.axes_box.setCurrentIndex(self.axes_box.findData(axes))
                size = size_of(ticked[0], axes)
        self.form.setRowVisible(self.axes_box, self.axes_box.count() > 1)
        self.spacing_label.setText("not known" if size is None else str(size))
        self.form.setRowVisible(self.spacing_label, size is not None or self.axes_box.count() > 1)
        self.changed.emit()

    def _show_own_strokes(self) -> None:
        """On turning to another image, hide the others' strokes, which also stops their brush."""
        ticked = self.selection.ticked
        if ticked and ticked != self._in_front:
            before, self._in_front = self._in_front, ticked
            for strokes in self.selection.labels:
                owner = self.selection.owner_of(strokes)
                if owner and owner != ticked:
                    strokes.visible = False
                elif before and strokes == self.selection.strokes:
                    strokes.visible = True

    def _list_images(self) -> None:
        """Change the rows in place, since one of them may be handling a click."""
        rows, images, ticked = self.image_list, self.selection.images, self.selection.ticked
        rows.blockSignals(True)
        while rows.count() > len(images):
            rows.takeItem(rows.count() - 1)
        rows.addItems([""] * (len(images) - rows.count()))
        for row, layer in enumerate(images):
            item, channels = rows.item(row), self.selection.channels_of(layer)
            text = f"{channels.index(layer) + 1}. {layer.name}" if channels[1:] else layer.name
            strokes = self.selection.strokes_of(channels)
            if strokes is not None and layer is channels[0] and channels != images:
                text += f"  (painted in “{strokes.name}”)"
            item.setText(text)
            item.setToolTip(f"<p>{escape(text)}</p>")
            item.setCheckState(
                Qt.CheckState.Checked if layer in ticked else Qt.CheckState.Unchecked
            )
        rows.blockSignals(False)
