"""Opening a data set from inside the window."""

from collections.abc import Callable
from dataclasses import replace
from os.path import commonpath
from pathlib import Path
from typing import Any

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QFileDialog, QWidget

from annotator.gui.settings import Settings
from annotator.gui.tasks import while_busy
from annotator.workflows.workspace import Workspace


class Opening(QObject):
    opened = Signal(object)  # a Workspace
    failed = Signal(str)

    def __init__(self, window: QWidget, settings: Settings) -> None:
        super().__init__(window)
        self._window, self._settings = window, settings

    def ask_folder(self) -> None:
        if chosen := QFileDialog.getExistingDirectory(
            self._window, "Open a folder of images and labels", self._start()
        ):
            self.open(Path(chosen))

    def ask_file(self) -> None:
        if chosen := QFileDialog.getOpenFileName(self._window, "Open a label file or a video", self._start())[0]:
            self.open(Path(chosen))

    def open(self, path: Path | str, **options: Any) -> None:
        self._load(f"Opening {Path(path).name}…", lambda: Workspace.open(path, **options))

    def open_dropped(self, paths: list[str]) -> None:
        """Several files dropped together stand for the folder that holds them."""
        if paths:
            self.open(Path(commonpath(paths)))

    def remember(self, workspace: Workspace) -> None:
        # The project itself remembers how its images are viewed.
        given = vars(replace(workspace.address, task=None, sequence=None))
        self._settings.add_recent({name: str(value) for name, value in given.items() if value})

    def open_demo(self) -> None:
        def make() -> Workspace:
            from annotator.workflows.demo import make_demo  # brings SciPy and OpenCV

            return Workspace.open(make_demo())

        self._load("Drawing the demo's crowds…", make)

    def _load(self, words: str, load: Callable[[], Workspace]) -> None:
        while_busy(self._window, words, load, self.opened.emit, self.failed.emit)

    def _start(self) -> str:
        recent = self._settings.recent()
        return str(Path(recent[0]["path"]).parent) if recent else ""
