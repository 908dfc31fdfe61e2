"""The dock widget, which puts the panels together."""

from napari import Viewer
from qtpy.QtCore import QEvent
from qtpy.QtWidgets import QTabWidget, QVBoxLayout, QWidget

from vicinal.napari.file_panel import FilePanel, RecoveryPanel
from vicinal.napari.input_panel import InputPanel
from vicinal.napari.layers import info
from vicinal.napari.model_panel import ModelPanel
from vicinal.napari.object_panel import ObjectPanel
from vicinal.napari.panel import Runner, scrolling_column
from vicinal.napari.training_panel import TrainingPanel

_WIDTH = 46  # characters


class PaintingWidget(QWidget):
    """Trains a labeler of pixels or objects on painted strokes, and shows its answer as layers.

    napari makes a new widget each time that the dock opens. The new one takes over the model, the
    classes and the project from the closed one, as long as any of that one's layers are still open.
    """

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari's proxy wraps a layer anew at each access, so that it would lose its identity.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        closed = next(filter(None, (info(layer).closed_widget for layer in viewer.layers)), None)
        self.runner = Runner()
        self.inputs = InputPanel(viewer, self.runner)
        self.trainer = TrainingPanel(self.inputs, closed and closed.trainer)
        self.files: FilePanel = FilePanel(self.trainer, closed and closed.files)
        self.recovery: RecoveryPanel = RecoveryPanel(self.files, closed and closed.recovery)
        self.objects = ObjectPanel(self.trainer)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.trainer, "Paint")
        self.tabs.addTab(self.objects, "Objects")
        self.tabs.addTab(ModelPanel(self.trainer), "Model")

        # On a low screen the controls scroll, and the progress and messages stay in sight.
        area, controls = scrolling_column()
        area.setMinimumWidth(_WIDTH * self.fontMetrics().averageCharWidth())
        for panel in self.recovery, self.files, self.inputs:
            controls.addWidget(panel)
        controls.addWidget(self.tabs, stretch=1)
        layout = QVBoxLayout(self)
        layout.addWidget(area, stretch=1)
        layout.addWidget(self.runner)

        self.trainer.changed.emit()
        self.runner.update_buttons()
        self.inputs.changed.connect(self.runner.update_buttons)
        self.inputs.changed.connect(self.runner.clear_error)
        self.runner.say("Open an image, paint a few strokes of each class, and click Train.")

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide:  # as when the window closes
            self.recovery.keep()
        elif event.type() == QEvent.Type.ParentChange:
            is_closed = self.parent() is None
            for layer in self.inputs.viewer.layers:
                info(layer).closed_widget = self if is_closed else None
            if is_closed:
                self.inputs.leave_viewer()
                self.trainer.class_panel.leave_strokes()
                self.trainer.live_box.setChecked(False)
                self.runner.cancel()
                self.recovery.follow_strokes()
            else:
                self.inputs.follow_viewer()
        return bool(super().event(event))
