"""The panel in which the user picks the image, its channels and axes, and its strokes."""

from functools import partial
from html import escape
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
    QLabel,
    QLineEdit,
    QListWidget,
    QListWidgetItem,
    QPushButton,
)

from vicinal.errors import InputError
from vicinal.napari.input_layers import InputLayers
from vicinal.napari.layers import (
    LayeredImage,
    PaintedImage,
    SourceFile,
    axes_of,
    image_layers,
    info,
    is_result,
    pixel_size_of,
    possible_axes,
    shape_text,
    strokes_style,
)
from vicinal.napari.painting import LoadedImage
from vicinal.napari.panel import NARROW, Panel, Runner, row
from vicinal.napari.view import bring_to_top, hide, unhide, zoom_to

_MEANINGS = {"T": "time", "C": "channels", "Z": "slices"}
_CHECKED = Qt.CheckState.Checked
_BRUSH_SIZE = 3
_VISIBLE_ROWS = 3


class InputPanel(Panel):
    """Shows and changes its ``layers``, which follow the viewer's."""

    changed = Signal()
    turned = Signal()  # to another image
    painted = Signal()  # the strokes may have changed

    def __init__(self, viewer: Viewer, runner: Runner) -> None:
        super().__init__(runner)
        self.viewer = viewer
        self.image_list = QListWidget(toolTip="The image to paint on and to label.")
        self.image_list.setFixedHeight(_VISIBLE_ROWS * (self.fontMetrics().height() + 8))
        self.images_button = QPushButton(
            "Open images…", toolTip="Reads files' channels and spacing as vicinal predict does."
        )
        self.folder_button = QPushButton("Open folder…", toolTip="Opens a folder's images.")
        self.stains_box = QLineEdit(
            placeholderText="Stains to join, as in w1,w2",
            toolTip="Files whose names differ only in these parts are one image's channels.",
        )
        self._step_buttons = [
            self.button(text, partial(self._step, by), f"Turns to the {which}, and labels it.")
            for text, by, which in [("Back", -1, "image before"), ("Next", 1, "next image")]
        ]
        self.join_box = QComboBox(
            toolTip="Makes a layer a further channel of the ticked image, such as another stain.\n"
            "To learn from several images, paint each one instead.",
            placeholderText="Join a layer…",
            sizeAdjustPolicy=NARROW,
        )
        self._split_button = self.button(
            "Split", self._split, "Makes each channel an image of its own."
        )
        self._channels_row = row(self.join_box, self._split_button, widen_first=True)
        self.axes_box = QComboBox()
        self.spacing_label = QLabel(
            toolTip="The layer's scale. An image of another pixel size is labeled at the model's.\n"
            "Where it isn't known, Train takes all axes alike, and Apply takes the model's."
        )
        self.strokes_box = QComboBox(
            toolTip="The ticked image's labels layer. Label 0 means unpainted.",
            placeholderText="none yet",
            sizeAdjustPolicy=NARROW,
        )
        new = self.button("New", self.add_strokes, "Adds a layer that fits the image.")
        self.strokes_button = QPushButton("Open…", toolTip="Reads saved strokes or a mask.")
        self.all_box = QCheckBox("Learn from all painted images", checked=True)
        self.all_box.setToolTip("All open ones with as many channels and dimensions as this one.")
        self._form = form = QFormLayout(self)
        form.setContentsMargins(0, 0, 0, 0)
        form.setFieldGrowthPolicy(QFormLayout.FieldGrowthPolicy.AllNonFixedFieldsGrow)
        form.addRow("Images", self.image_list)
        form.addRow("", row(self.images_button, *self._step_buttons, widen_first=True))
        form.addRow("", row(self.folder_button, self.stains_box))
        form.addRow("Channels", self._channels_row)
        form.addRow("Axes", self.axes_box)
        form.addRow("Spacing", self.spacing_label)
        form.addRow("Strokes", row(self.strokes_box, new, self.strokes_button, widen_first=True))
        form.addRow("", self.all_box)

        for button in self.images_button, self.folder_button:
            runner.enable_when_idle(button)
        for button in new, self.strokes_button:
            runner.enable_when_idle(button, lambda: self.layers.ticked)
        self.image_list.itemChanged.connect(self._tick)
        self.join_box.activated.connect(self._join)
        self.axes_box.activated.connect(self._pick_axes)
        self.strokes_box.activated.connect(self._pick_strokes)
        # Showing one layer alone changes the others one by one, so wait for the last.
        self._visibility_timer = QTimer(self, singleShot=True, interval=0)
        self._visibility_timer.timeout.connect(self._follow_visibility)
        self.follow_viewer()

    def follow_viewer(self) -> None:
        layers = self.viewer.layers
        layers.events.inserted.connect(self._on_inserted)
        layers.events.removed.connect(self._on_removed)
        self.layers = InputLayers()
        self._in_front: list[Image] = []
        for layer in sorted(layers, key=lambda each: info(each).arrived or np.inf):
            self._take(layer)
        self.layers.resume()
        self._refresh()
        if self._is_covered():
            self._uncover()
        self._visibility_timer.start()

    def leave_viewer(self) -> None:
        """Stop listening. A closed widget lives on, and would claim new strokes for its image."""
        self._visibility_timer.stop()
        self.viewer.layers.events.inserted.disconnect(self._on_inserted)
        self.viewer.layers.events.removed.disconnect(self._on_removed)
        for layer in self.viewer.layers:
            disconnect_events(layer.events, self)

    def ticked_image(self) -> LayeredImage:
        return LayeredImage(self.layers.ticked)

    def training_images(self) -> list[PaintedImage]:
        ticked, uses_all = self.ticked_image(), self.all_box.isChecked()
        found = []
        for layers, strokes in self.layers.painted():
            image = LayeredImage(layers)
            if image.first is ticked.first or (uses_all and image.is_like(ticked)):
                found.append(image.painted_in(strokes))
        return found

    def add_image(self, image: LoadedImage) -> list[Image]:
        layers = [self.viewer.add_image(data, **style) for data, style, _ in image_layers(image)]
        for known in map(info, layers):
            known.frames = image.frames
            if image.path is not None:
                known.file = SourceFile(image.path, image.name, image.values.shape, len(layers))
        self.layers.tick(layers[0])
        self.layers.join(layers)
        self._refresh()
        return layers

    def turn_to(self, layer: Image) -> None:
        """Tick a layer's image and show it alone. The camera stays if the size is the same."""
        before = self.layers.ticked
        self.layers.tick(layer)
        for each in self.layers.images:
            (unhide if each in self.layers.ticked else hide)(each)
        layer.visible |= not any(each.visible for each in self.layers.ticked)
        self._refresh()
        self._uncover()
        is_as_large = before and np.array_equal(before[0].extent.world, layer.extent.world)
        if layer in before or not is_as_large:
            zoom_to(self.viewer, layer)
        self.image_list.scrollToItem(self.image_list.item(self.layers.images.index(layer)))
        self.turned.emit()

    def add_strokes(self, values: NDArray | None = None, name: str = "") -> None:
        """Add a labels layer on the image, and pick up the brush."""
        image = self.ticked_image()
        name = name or f"{image.name} strokes"
        values = np.zeros(image.shape, np.uint8) if values is None else values
        if values.shape != image.shape:
            raise InputError(
                f"{name} has the size {shape_text(values.shape)}, but “{image.first.name}” has "
                f"{shape_text(image.shape)}. Check the axes, or open this image's own strokes."
            )
        if max(self.layers.images, key=self.viewer.layers.index) not in image.layers:
            self._uncover()
        data = np.array(image.as_layer(values))
        layer = self.viewer.add_labels(data, name=name, **strokes_style(), **image.placement())
        layer.brush_size = _BRUSH_SIZE
        self.layers.pick(layer)
        self._refresh()
        self.pick_up_brush()

    def pick_up_brush(self) -> None:
        if self._is_covered():
            self._uncover()
        elif (layer := self.layers.strokes) is not None:
            self.viewer.layers.selection.active, layer.mode = layer, "paint"

    def _on_inserted(self, event: Any) -> None:
        layer = event.value
        self._take(layer)
        self._refresh()
        if layer in self.layers.ticked:
            self.image_list.scrollToBottom()
        if isinstance(layer, Labels) and layer.source.sample:  # a sample can't set these itself
            layer.brush_size, layer.mode = _BRUSH_SIZE, "paint"
            zoom_to(self.viewer, layer)

    def _take(self, layer: Layer) -> None:
        if is_result(layer) or not isinstance(layer, Image | Labels):
            return
        self.layers.add(layer)
        layer.events.name.connect(self._refresh)
        if isinstance(layer, Labels):
            layer.events.paint.connect(self._on_paint)
            layer.events.set_data.connect(self._on_paint)  # undo and redo send only this
        else:
            layer.events.scale.connect(self._refresh)
            layer.events.units.connect(self._refresh)
            layer.events.visible.connect(self._on_visibility)
            layer.events.data.connect(self._on_new_pixels)

    def _on_removed(self, event: Any) -> None:
        disconnect_events(event.value.events, self)
        self.layers.remove(event.value)
        self._refresh()

    def _on_new_pixels(self, event: Any) -> None:
        info(event.source).file = None
        self._refresh()

    def _on_paint(self) -> None:
        self.painted.emit()

    def _on_visibility(self) -> None:
        self._visibility_timer.start()

    def _follow_visibility(self) -> None:
        """Turn to an image that is shown in place of the ticked one, to give it the strokes."""
        ticked, others = self.layers.ticked, self.layers.others_in_sight()
        if ticked and others and not any(layer.visible for layer in ticked):
            self.turn_to(max(others, key=self.viewer.layers.index))

    def _is_covered(self) -> bool:
        """Tell whether another image hides the ticked one."""
        ticked, place = self.layers.ticked, self.viewer.layers.index
        return any(layer.visible for layer in ticked) and any(
            place(other) > max(map(place, ticked)) and other.blending != "additive"
            for other in self.layers.others_in_sight()
        )

    def _tick(self, item: QListWidgetItem) -> None:
        layer = self.layers.images[self.image_list.row(item)]
        if item.checkState() == _CHECKED:
            self.turn_to(layer)
        else:
            self.layers.tick(None)
            self._refresh()

    def _step(self, by: int) -> None:
        images, ticked = self.layers.separate_images(), self.layers.ticked
        self.turn_to(images[(images.index(ticked) + by) % len(images) if ticked else 0][0])

    def _uncover(self) -> None:
        """Lift the ticked image over the others, so that what is painted is what is seen."""
        strokes = self.layers.strokes
        bring_to_top(self.viewer, self.layers.ticked + ([] if strokes is None else [strokes]))
        self.pick_up_brush()

    def _join(self, index: int) -> None:
        unhide(layer := self.layers.joinable()[index])
        self.layers.join([layer])
        self._refresh()

    def _split(self) -> None:
        self.layers.split()
        self._refresh()
        self._uncover()

    def _pick_strokes(self, index: int) -> None:
        self.layers.pick(self.layers.labels[index])
        self.layers.labels[index].visible = True
        self._refresh()

    def _pick_axes(self, index: int) -> None:
        for layer in self.layers.ticked:
            info(layer).axes = self.axes_box.itemData(index)
        self._refresh()

    def _refresh(self) -> None:
        self._list_images()
        self._show_own_strokes()
        self._list_channels()
        self._list_strokes()
        self._list_axes()
        self.changed.emit()

    def _list_channels(self) -> None:
        joinable, can_split = self.layers.joinable(), len(self.layers.ticked) > 1
        self.join_box.clear()
        self.join_box.addItems([layer.name for layer in joinable])
        self.join_box.setEnabled(bool(joinable))
        self._split_button.setEnabled(can_split)
        self._form.setRowVisible(self._channels_row, bool(joinable) or can_split)

    def _list_strokes(self) -> None:
        box, own = self.strokes_box, self.layers.strokes
        box.clear()
        for layer in self.layers.labels:
            owner = self.layers.owner_of(layer)
            is_taken = owner and owner != self.layers.ticked
            box.addItem(f"Take “{layer.name}” from “{owner[0].name}”" if is_taken else layer.name)
        box.view().setMinimumWidth(max(box.view().sizeHintForColumn(0), 0))
        box.setCurrentIndex(-1 if own is None else self.layers.labels.index(own))
        has_others = any(strokes is not own for _, strokes in self.layers.painted())
        self._form.setRowVisible(self.all_box, has_others)

    def _list_axes(self) -> None:
        box, size = self.axes_box, None
        box.clear()
        if ticked := self.layers.ticked:
            for axes in possible_axes(ticked[0]):
                box.addItem(f"{axes}: {', '.join(_MEANINGS[letter] for letter in axes[:-2])}", axes)
            if axes := axes_of(ticked[0]):
                box.setCurrentIndex(box.findData(axes))
                size = pixel_size_of(ticked[0], axes)
        self._form.setRowVisible(box, box.count() > 1)
        self.spacing_label.setText("not known" if size is None else str(size))
        self._form.setRowVisible(self.spacing_label, size is not None or box.count() > 1)

    def _show_own_strokes(self) -> None:
        """On turning to another image, hide the others' strokes, which also stops their brush."""
        ticked = self.layers.ticked
        if ticked and ticked != self._in_front:
            before, self._in_front = self._in_front, ticked
            for strokes in self.layers.labels:
                owner = self.layers.owner_of(strokes)
                if owner and owner != ticked:
                    strokes.visible = False
                elif before and strokes == self.layers.strokes:
                    strokes.visible = True

    def _list_images(self) -> None:
        """Change the rows in place, since one of them may be handling a click."""
        rows, images, ticked = self.image_list, self.layers.images, self.layers.ticked
        rows.blockSignals(True)
        while rows.count() > len(images):
            rows.takeItem(rows.count() - 1)
        rows.addItems([""] * (len(images) - rows.count()))
        for index, layer in enumerate(images):
            item, channels = rows.item(index), self.layers.channels_of(layer)
            text = f"{channels.index(layer) + 1}. {layer.name}" if channels[1:] else layer.name
            strokes = self.layers.strokes_of(channels)
            if strokes is not None and layer is channels[0] and channels != images:
                text += f"  (painted in “{strokes.name}”)"
            item.setText(text)
            item.setToolTip(f"<p>{escape(text)}</p>")
            item.setCheckState(_CHECKED if layer in ticked else Qt.CheckState.Unchecked)
        rows.blockSignals(False)
        for button in self._step_buttons:
            button.setEnabled(len(self.layers.separate_images()) > 1)
