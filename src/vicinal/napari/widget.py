"""The dock widget, which puts the plugin's parts together."""

from napari import Viewer
from qtpy.QtCore import QEvent, Qt
from qtpy.QtWidgets import QFrame, QScrollArea, QTabWidget, QVBoxLayout, QWidget

from vicinal.napari.file_panel import FilePanel, RecoveryPanel
from vicinal.napari.inputs import Inputs
from vicinal.napari.layers import notes
from vicinal.napari.model_panel import ModelPanel, ObjectPanel
from vicinal.napari.results import Results
from vicinal.napari.runner import Runner
from vicinal.napari.trainer import Trainer

_WIDTH = 46  # characters


class PaintingWidget(QWidget):
    """Trains a `PixelLabeler` on painted strokes, and shows its answer as layers."""

    def __init__(self, napari_viewer: Viewer) -> None:
        super().__init__()
        # napari's proxy wraps a layer anew at each access, so that it would lose its identity.
        viewer = getattr(napari_viewer, "__wrapped__", napari_viewer)
        closed = next(filter(None, (notes(layer).closed_widget for layer in viewer.layers)), None)
        self.inputs, self.runner = Inputs(viewer), Runner()
        self.trainer = Trainer(self.inputs, Results(viewer), self.runner, closed and closed.trainer)
        self.files: FilePanel = FilePanel(self.trainer, closed and closed.files)
        self.recovery: RecoveryPanel = RecoveryPanel(self.files, closed and closed.recovery)
        self.tabs = QTabWidget()
        self.tabs.addTab(self.trainer, "Paint")
        self.objects = ObjectPanel(self.trainer)
        self.tabs.addTab(self.objects, "Objects")
        self.tabs.addTab(ModelPanel(self.trainer), "Model")

        # On a low screen the controls scroll, and the progress and messages stay in sight.
        area = QScrollArea(widgetResizable=True, frameShape=QFrame.Shape.NoFrame)
        area.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        area.setMinimumWidth(_WIDTH * self.fontMetrics().averageCharWidth())
        area.setWidget(QWidget())
        controls = QVBoxLayout(area.widget())
        controls.setContentsMargins(0, 0, 0, 0)
        controls.addWidget(self.recovery)
        controls.addWidget(self.files)
        controls.addWidget(self.inputs)
        controls.addWidget(self.tabs, stretch=1)
        layout = QVBoxLayout(self)
        layout.addWidget(area, stretch=1)
        layout.addWidget(self.runner)

        self.trainer.changed.emit()
        self.inputs.changed.connect(self.runner.clear_error)
        self.runner.say("Open an image, paint a few strokes of each class, and click Train.")

    def event(self, event: QEvent) -> bool:
        if event.type() == QEvent.Type.Hide:  # as when the window closes
            self.recovery.keep()
        elif event.type() == QEvent.Type.ParentChange:
            for layer in self.inputs.viewer.layers:
                notes(layer).closed_widget = self if self.parent() is None else None
            if self.parent() is not None:
                self.inputs.follow_viewer()
            else:  # the dock closed
                self.inputs.leave_viewer()
                self.trainer.class_panel.leave_strokes()
                self.trainer.live_box.setChecked(False)
                self.runner.cancel()
                self.recovery.follow_strokes()
        return bool(super().event(event))
