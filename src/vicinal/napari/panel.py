"""What the dock's parts share: rows of controls, and dialogs that don't block."""

from collections.abc import Callable, Sequence
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from napari import Viewer
from napari.layers import Layer
from numpy.typing import NDArray
from qtpy.QtWidgets import QFileDialog, QHBoxLayout, QMessageBox, QVBoxLayout, QWidget

from vicinal.errors import InputError
from vicinal.lattice.geometry import Box
from vicinal.napari.layers import Channels, notes
from vicinal.napari.runner import Runner

_FILL = 0.95  # of the canvas


class Panel(QWidget):
    """Its actions run on the ``runner``, which also shows a user's mistakes."""

    def __init__(self, runner: Runner) -> None:
        super().__init__()
        self.runner = runner

    def lay_out(self, *rows: Sequence[QWidget], margin: int = 0) -> QVBoxLayout:
        layout = QVBoxLayout(self)
        layout.setContentsMargins(margin, margin, margin, margin)
        for row in rows:
            layout.addLayout(line := QHBoxLayout())
            for widget in row:
                line.addWidget(widget)
        return layout

    def confirm(self, title: str, question: str, then: Callable[[], None]) -> QMessageBox:
        buttons = QMessageBox.StandardButton
        box = QMessageBox(
            QMessageBox.Icon.Question, title, question, buttons.Ok | buttons.Cancel, self
        )
        self.runner.on(box.button(buttons.Ok).clicked, then)
        box.finished.connect(box.deleteLater)
        box.open()
        return box

    def ask_for_file(self, kinds: str, then: Callable[[Path], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFile, kinds, lambda paths: then(paths[0])).open()

    def ask_for_files(self, kinds: str, then: Callable[[list[Path]], None]) -> None:
        self._dialog(QFileDialog.FileMode.ExistingFiles, kinds, then).open()

    def ask_for_folder(self, title: str, then: Callable[[Path], None]) -> None:
        dialog = self._dialog(QFileDialog.FileMode.Directory, "", lambda paths: then(paths[0]))
        dialog.setWindowTitle(title)
        dialog.open()

    def ask_where_to_save(
        self, kinds: str, suffix: str, then: Callable[[Path], None], last: Path | None = None
    ) -> None:
        def save(paths: list[Path]) -> None:
            (path,) = paths
            # Qt doesn't always add the suffix, and then hasn't asked before replacing that file.
            if not path.suffix and (path := path.with_suffix(suffix)).exists():
                raise InputError(f"{path.name} exists. Pick it in the dialog to replace it.")
            then(path)

        dialog = self._dialog(QFileDialog.FileMode.AnyFile, kinds, save)
        dialog.setAcceptMode(QFileDialog.AcceptMode.AcceptSave)
        dialog.setDefaultSuffix(suffix)
        if last is not None:
            dialog.selectFile(str(last))
        dialog.open()

    def _dialog(
        self, mode: QFileDialog.FileMode, kinds: str, then: Callable[[list[Path]], None]
    ) -> QFileDialog:
        dialog = QFileDialog(self, filter=f"{kinds};;All files (*)" if kinds else "")
        dialog.setFileMode(mode)
        dialog.filesSelected.connect(lambda names: self.runner.attempt(then, [*map(Path, names)]))
        dialog.finished.connect(dialog.deleteLater)
        return dialog


def bring_to_top(viewer: Viewer, layers: Sequence[Layer]) -> None:
    for layer in layers:
        viewer.layers.move(viewer.layers.index(layer), len(viewer.layers))


def put_away(layer: Layer) -> None:
    if layer.visible:
        layer.visible, notes(layer).is_put_away = False, True


def bring_back(layer: Layer) -> None:
    """Undo `put_away`. A layer that the user hid stays hidden."""
    if notes(layer).is_put_away:
        layer.visible, notes(layer).is_put_away = True, False


def unit_factors(viewer: Viewer, layer: Layer) -> NDArray:
    """Return a layer's units in the viewer's, which are the smallest of all its layers'."""
    units = (viewer.layers.units or layer.units)[-layer.ndim :]
    return np.array([(1.0 * own).m_as(its) for own, its in zip(layer.units, units, strict=True)])


def visible_window(viewer: Viewer, channels: Channels) -> Box:
    """Return the part of the image that is on the canvas, which in a 3-D view is all of it."""
    dims, camera = viewer.dims, viewer.scene.camera
    if dims.ndisplay == 3:
        return tuple(slice(0, length) for length in channels.shape)
    half = np.divide(viewer.canvas.size, 2 * camera.zoom)
    corners = np.tile(np.array(dims.point, float), (4, 1))
    corners[:, dims.displayed] = camera.center[-2:] + half * list(product((-1, 1), repeat=2))
    corners = corners[:, -channels.first.ndim :] / unit_factors(viewer, channels.first)
    places = np.rint([channels.first.world_to_data(corner) for corner in corners]).astype(int)
    places = places[:, [letter != "C" for letter in channels.axes]]
    starts, stops = np.clip(
        [places.min(axis=0), places.max(axis=0) + 1], 0, channels.shape
    ).tolist()
    return tuple(map(slice, starts, stops))


def frame(viewer: Viewer, layer: Layer) -> None:
    """Fill the canvas with a layer's middle slice, though larger layers are open."""
    if viewer.dims.ndisplay == 3:
        viewer.reset_view()
        return
    middle = layer.data_to_world((np.array(layer.data.shape[: layer.ndim]) - 1) // 2)
    factors = unit_factors(viewer, layer)
    viewer.dims.set_point(range(-layer.ndim, 0), tuple(middle * factors))
    start, end = (layer.extent.world * factors)[:, -2:]
    size = end - start + (layer.extent.step * factors)[-2:]
    viewer.scene.camera.center = tuple((start + end) / 2)
    viewer.scene.camera.zoom = _FILL * min(np.divide(viewer.canvas.size, size))


def scores_table(summary: dict[str, Any]) -> str:
    """Return rich text with a row for each stage that was tried."""
    notes = [""] * summary["n_stages"]
    notes += ["no gain: left out"] * (len(summary["stage_scores"]) - len(notes))
    rows = "".join(
        f"<tr><td>Stage {number}</td><td><b>{score:.3f}</b></td><td>{note}</td></tr>"
        for number, (score, note) in enumerate(zip(summary["stage_scores"], notes, strict=True), 1)
    )
    return f"The model's held-out mean IoU; 1 is perfect<table cellspacing='4'>{rows}</table>"
