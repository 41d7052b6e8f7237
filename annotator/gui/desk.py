"""All that the window shows for one open data set: its pages, the training panel and the notices."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import Any

from PySide6.QtCore import Qt, QTimer, Signal
from PySide6.QtGui import QPaintEvent
from PySide6.QtWidgets import QDockWidget, QMainWindow, QStackedWidget, QWidget

from annotator.gui.accept_all import AcceptAll
from annotator.gui.notices import Notices
from annotator.gui.output import Output
from annotator.gui.review_page import ReviewPage
from annotator.gui.session import Session
from annotator.gui.settings import LAYOUT_VERSION, Settings
from annotator.gui.sheets import ProblemSheet
from annotator.gui.status import Status
from annotator.gui.tasks import in_background
from annotator.gui.training_options import TrainingOptions
from annotator.gui.widgets import column, counted, dock
from annotator.labels.task import Task
from annotator.workflows.queue import Entry
from annotator.workflows.workspace import Workspace

# Each is imported when it is first shown: the plots' library alone takes half as long as a whole launch.
PANELS = {
    "sheet": ("contact_sheet", "ContactSheet"),
    "overview": ("overview", "Overview"),
    "spot_check": ("spot_check", "SpotCheck"),
    "training": ("training", "TrainingPanel"),
}
TRAINING_HEIGHT = 150
RETRAIN_FIRST = "The model does not know these objects yet, so it lists no findings. Retrain first, on your own labels."


def panel_class(name: str) -> Any:
    module, widget = PANELS[name]
    return getattr(import_module(f"annotator.gui.panels.{module}"), widget)


class Desk(QMainWindow):
    changed = Signal()  # something that the menus show

    def __init__(self, workspace: Workspace, notices: Notices, settings: Settings, device: str, seed: int) -> None:
        super().__init__()
        self.setWindowFlags(Qt.WindowType.Widget)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.PreventContextMenu)
        self.notices, self._settings = notices, settings
        self.session = session = Session(workspace, device, seed, self)
        self.review = ReviewPage(session)
        self.output = Output(session, notices, self)
        self.status = Status(self.list_problems)
        self.page = "review"
        self.panels: dict[str, QWidget] = {"review": self.review}
        self.paused = self.training = False
        self._pages = QStackedWidget()
        self._pages.addWidget(self.review)
        self.setCentralWidget(self._pages)
        self._training_holder = QWidget()
        self._training_holder.setMinimumHeight(TRAINING_HEIGHT)
        training = dock(self, "Training", self._training_holder, Qt.DockWidgetArea.BottomDockWidgetArea, closable=True)
        self.docks: dict[str, QDockWidget] = {**self.review.docks, "training": training}
        self.review.restoreState(settings.state("review_layout"), LAYOUT_VERSION)
        self.restoreState(settings.state("desk_layout"), LAYOUT_VERSION)
        training.hide()
        if settings.text("minimap") == "off":
            self.review.minimap.toggle()

        training.visibilityChanged.connect(self.changed)
        self.review.editing.class_changed.connect(self.changed)
        self.review.view.pointed.connect(self.status.show_place)
        self.review.stage.arrived.connect(self._tell_of_image)
        session.changed.connect(self._refresh)
        session.audit_changed.connect(self._follow_audit)
        session.training_asked.connect(self._show_training)
        session.training_changed.connect(self._follow_training)
        session.problems_changed.connect(self._count_problems)
        session.dataset_changed.connect(self._follow_dataset)
        session.image_asked.connect(self._show_image)
        session.finding_asked.connect(self._show_finding)
        session.failed.connect(notices.error)
        self._refresh()
        self._count_problems()
        self._starter = QTimer(self, singleShot=True)
        self._starter.timeout.connect(self._start)
        self._painted = False

    def paintEvent(self, event: QPaintEvent) -> None:
        if not self._painted:  # loading a picture would hold up the first paint
            self._painted = True
            self._starter.start(0)

    def _start(self) -> None:
        """Show the first finding or image. The audit starts once that is on screen."""
        workspace = self.session.workspace
        if not any(map(workspace.has_labels, workspace.worth_checking())):
            noun = "frame" if workspace.dataset.sequence else "image"
            text = f"No labels were found for the {counted(len(workspace.names), noun)} here. Click to add points"
            offers = {}
            if workspace.task is Task.COUNTING:
                text += ", or press P for the model's proposals"
                if workspace.dataset.sequence and not workspace.read_only:
                    text += ". Adapt fits the model to this camera with no labels"
                    offers = {"Adapt": self.session.adapt}
            self.notices.post("unlabelled", f"{text}.", offers)
        self.review.setFocus()
        self.review.reviewing.start()

    def finish(self) -> None:
        self._starter.stop()
        self._settings.keep("review_layout", self.review.saveState(LAYOUT_VERSION))
        self._settings.keep("desk_layout", self.saveState(LAYOUT_VERSION))
        self._settings.keep("minimap", "on" if self.review.minimap.wanted else "off")
        self.review.player.pause()
        self.output.wait()
        self.review.stage.close()
        self.session.close()

    def turn_to(self, page: str) -> None:
        if page not in self.panels:
            self.panels[page] = panel_class(page)(self.session)
            self._pages.addWidget(self.panels[page])
        if page == "review" and self.page != page:
            self.review.reviewing.resume()
        self.page = page
        self._pages.setCurrentWidget(self.panels[page])
        self.panels[page].setFocus()
        self.changed.emit()

    def toggle_dock(self, name: str) -> None:
        if name == "training" and name not in self.panels:  # no key waits for the import
            in_background(self, partial(panel_class, name), self._mount_training, self.notices.error)
        self.docks[name].setVisible(self.docks[name].isHidden())

    def ask_training_options(self) -> None:
        dialog = TrainingOptions(self.session, self)
        dialog.accepted.connect(lambda: self.session.retrain(dialog.method(), dialog.minutes.given()))
        dialog.open()

    def toggle_pause(self) -> None:
        self.paused = not self.paused
        self.session.background.pause(self.paused)
        self._follow_audit()

    def accept_all(self) -> None:
        AcceptAll(self.session, self).open()

    def list_problems(self) -> None:
        ProblemSheet(self.session.workspace.problems(), self).open()

    def _show_training(self) -> None:
        self.notices.withdraw("unlabelled")
        if self.docks["training"].isHidden():
            self.toggle_dock("training")

    def _mount_training(self, panel: Callable[[Session], QWidget]) -> None:
        if "training" not in self.panels and not self.session.closed:
            self.panels["training"] = panel(self.session)
            self._training_holder.setLayout(column(self.panels["training"]))

    def _refresh(self) -> None:
        self.review.refresh()
        unknown = self.session.workspace.queue.retrain_first
        self.status.show_figures(None if unknown else self.session.figures)
        self.notices.post(
            "retrain_first", RETRAIN_FIRST if unknown and not self.training else "", {"Retrain": self.session.retrain}
        )
        self.changed.emit()

    def _follow_audit(self) -> None:
        audit = self.session.background.status
        self.status.show_audit(audit, self.paused)
        self.notices.post("audit", audit.error, trouble=True)

    def _follow_training(self) -> None:
        training = self.session.background.training
        self.status.show_training(training)
        if training.running != self.training:
            self.training = training.running
            # The panel tells the outcome where it is in view.
            unseen = self.docks["training"].isHidden() and not training.running
            self.notices.post("training", training.message if unseen else "", trouble=training.state == "failed")
            self._refresh()

    def _count_problems(self) -> None:
        self.status.show_problems(len(self.session.workspace.problems()))
        self.review.images.follow()
        self.review.bar.refresh()

    def _follow_dataset(self) -> None:
        if self.session.image not in self.session.workspace.names:
            self.session.image = self.review.reviewing.entry = self.review.reviewing.parked = None
            self.review.reviewing.start()
        self.session.note_edit()
        self._refresh()

    def _tell_of_image(self) -> None:
        self.notices.post("image", self.review.stage.trouble if self.review.view.picture else "", trouble=True)
        self.session.note_move()

    def _show_image(self, name: str, xy: tuple[float, float] | None) -> None:
        self.turn_to("review")
        self.review.reviewing.show_image(name, xy)

    def _show_finding(self, entry: Entry) -> None:
        self.turn_to("review")
        self.review.reviewing.pick(entry)
