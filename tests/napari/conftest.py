import gc
import os
import sys
import time

import numpy as np
import pytest

PATIENCE = 300  # seconds; the first job may have to compile the kernels


def _what_is_missing():
    if sys.platform == "linux" and not os.environ.keys() & {"DISPLAY", "WAYLAND_DISPLAY"}:
        return "a display"
    try:
        import napari.qt  # noqa: F401
    except ImportError as error:
        return f"napari with Qt ({error})"
    return None


@pytest.fixture(autouse=True)
def copies(tmp_path_factory, monkeypatch):
    """The folder for recovery copies, in place of the user's own."""
    monkeypatch.setenv("VICINAL_RECOVERY_DIR", str(folder := tmp_path_factory.mktemp("recovery")))
    return folder


@pytest.fixture(scope="session")
def window():
    """One real viewer for all tests, since opening one takes seconds."""
    if missing := _what_is_missing():
        (pytest.fail if os.environ.get("VICINAL_REQUIRE_QT") else pytest.skip)(f"needs {missing}")
    import napari

    viewer = napari.Viewer()
    viewer.window.resize(1200, 800)
    # napari collects garbage whenever a layer changes, and would go through every test module.
    gc.freeze()
    yield viewer
    gc.unfreeze()
    viewer.close()


@pytest.fixture
def user(window, monkeypatch, copies):
    """Someone at the plugin's widget. An error in a Qt slot fails the test."""
    escaped = []
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: escaped.append(error))
    user = User(window, escaped)
    yield user
    window.window.remove_dock_widget(user.dock)
    window.layers.clear()
    user.widget.recovery.finish()
    assert not escaped


class User:
    def __init__(self, viewer, escaped):
        self.viewer, self.escaped = viewer, escaped
        self.opens_the_widget()

    def opens_the_widget(self):
        self.dock, self.widget = self.viewer.window.add_plugin_dock_widget(
            "vicinal", "Label pixels"
        )

    @property
    def message(self):
        return self.widget.runner.message.text()

    def layer(self, name):
        return self.viewer.layers[name]

    def results(self, title):
        """Return the layers that are named so after any image."""
        return [layer for layer in self.viewer.layers if layer.name.endswith(f" {title}")]

    def result(self, title):
        (layer,) = self.results(title)
        return layer

    def names_class(self, value, text):
        name = self.widget.trainer.class_panel.rows[value].name
        name.setText(text)
        name.editingFinished.emit()
        self.waits()

    def waits_until(self, condition):
        from qtpy.QtWidgets import QApplication

        deadline = time.monotonic() + PATIENCE
        # Without a graphics card, each step of the progress bar would redraw the whole window.
        window = self.dock.window()
        window.setUpdatesEnabled(False)
        try:
            while True:
                QApplication.processEvents()
                if condition():
                    return
                assert time.monotonic() < deadline and not self.escaped, self.message
                time.sleep(0.005)
        finally:
            window.setUpdatesEnabled(True)

    def waits(self):
        self.waits_until(lambda: not self.widget.runner.is_busy)
        return self.message

    def presses(self, text):
        from qtpy.QtCore import QPoint, Qt
        from qtpy.QtTest import QTest
        from qtpy.QtWidgets import QAbstractButton

        (button,) = [b for b in self.widget.findChildren(QAbstractButton) if b.text() == text]
        assert button.isEnabled(), text
        tabs = self.widget.tabs
        for page in filter(lambda page: page.isAncestorOf(button), map(tabs.widget, range(3))):
            tabs.setCurrentWidget(page)
        QTest.mouseClick(button, Qt.MouseButton.LeftButton, pos=QPoint(8, button.height() // 2))

    def clicks(self, text, *files, answer=None):
        """Click a button, name each file that it asks for, and return the message at the end."""
        from qtpy.QtWidgets import QFileDialog, QLineEdit, QMessageBox

        self.presses(text)
        for file in files:
            (dialog,) = [d for d in self.widget.findChildren(QFileDialog) if d.isVisible()]
            typed = " ".join(f'"{each}"' for each in file) if isinstance(file, list) else str(file)
            dialog.findChild(QLineEdit, "fileNameEdit").setText(typed)
            dialog.accept()
        for question in self.widget.findChildren(QMessageBox):
            if question.isVisible():
                named = {button.text(): button for button in question.buttons()}
                (named[answer] if answer else question.button(question.StandardButton.Ok)).click()
        return self.waits()

    def drags(self, label, start, end):
        """Paint with the mouse, between two places (y, x) of the world."""
        from qtpy.QtCore import QPoint, Qt
        from qtpy.QtTest import QTest

        self.waits()
        self.viewer.layers.selection.active.selected_label = label
        canvas, camera = self.viewer.window._qt_viewer.canvas.native, self.viewer.scene.camera
        middle = np.array([canvas.height(), canvas.width()]) / 2
        path = middle + (np.linspace(start, end, 4) - camera.center[-2:]) * camera.zoom
        points = [QPoint(round(x), round(y)) for y, x in path]
        QTest.mousePress(canvas, Qt.MouseButton.LeftButton, pos=points[0])
        for point in points[1:]:
            QTest.qWait(30)  # napari drops moves that come too fast
            QTest.mouseMove(canvas, point)
        QTest.qWait(30)
        QTest.mouseRelease(canvas, Qt.MouseButton.LeftButton, pos=points[-1])

    def picks_axes(self, axes):
        box = self.widget.inputs.axes_box
        assert box.findData(axes) >= 0
        box.activated.emit(box.findData(axes))

    def ticks(self, name):
        from qtpy.QtCore import Qt

        names = [layer.name for layer in self.widget.inputs.layers.images]
        self.widget.inputs.image_list.item(names.index(name)).setCheckState(Qt.CheckState.Checked)
        self.waits()  # for its labels

    def picks(self, box, text):
        assert box.findText(text) >= 0
        box.activated.emit(box.findText(text))

    def sees_images(self):
        """Return the list's rows, and whether each is ticked."""
        from qtpy.QtCore import Qt

        rows = self.widget.inputs.image_list
        items = map(rows.item, range(rows.count()))
        return {item.text(): item.checkState() == Qt.CheckState.Checked for item in items}

    def sees_copies(self):
        """Return the titles of the recovery copies on offer."""
        panel = self.widget.recovery
        panel.finish()
        self.waits()
        titles = [panel.copies_box.itemText(row) for row in range(panel.copies_box.count())]
        assert panel.isHidden() != bool(titles)
        return titles

    def starts_anew(self):
        self.viewer.layers.clear()
        self.widget.recovery.finish()
        self.reopens_the_widget()

    def reopens_the_widget(self):
        self.viewer.window.remove_dock_widget(self.dock)
        self.opens_the_widget()
