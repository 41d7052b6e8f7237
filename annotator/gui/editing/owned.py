"""What joints and boxes share: each belongs to an instance or a track, which a menu at the mouse asks for."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QAction
from PySide6.QtWidgets import QMenu

from annotator.gui.editing.points import Editing
from annotator.labels.points import Points


class OwnedEditing(Editing):
    def begin_new(self) -> None:
        """The next clicks place another instance or track."""
        raise NotImplementedError

    def ask_owner(self) -> None:
        """Give the selected points to another instance or track."""
        if len(selected := self._selected):
            self._pop_up(self._owner_menu(selected), *selected.xy[0].tolist())
        else:
            self._session.say(f"Select a {self._view.sketch.noun} first")

    def _owner_menu(self, selected: Points) -> QMenu:
        raise NotImplementedError

    def _has_room(self, owners: int) -> bool:
        """Whether the label files can hold one more than so many."""
        most = self._session.workspace.dataset.most_instances
        return most is None or owners < most

    def _say_full(self) -> None:
        self._session.say("The label files have no room for another one in this image")

    def _menu(self) -> QMenu:
        menu = QMenu(self._view)
        menu.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
        return menu

    def _pop_up(self, menu: QMenu, x: float, y: float) -> None:
        if menu.isEmpty():
            menu.deleteLater()
            self._say_full()
            return
        menu.hovered.connect(self._point_out)
        menu.aboutToHide.connect(self._view.select)
        menu.popup(self._view.mapToGlobal(self._view.camera.to_screen(x, y).toPoint()))

    def _point_out(self, action: QAction) -> None:
        """An entry's data is the ids of the points that it is about."""
        if action.data() is not None:
            self._view.set_scene(selected=action.data())
