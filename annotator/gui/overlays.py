"""What the model can lay over the image on screen: a map, γ, or its own points for a bare image."""

import numpy as np
from PySide6.QtCore import QObject, Signal

from annotator.gui.stage import Stage
from annotator.gui.view import colours
from annotator.gui.view.insets import Legend
from annotator.gui.widgets import counted
from annotator.workflows.maps import MapKind

MAPS = {
    MapKind.DENSITY: ("Predicted density", colours.RISING),
    MapKind.RESIDUAL: ("Predicted minus labelled", colours.TWO_SIDED),
    MapKind.VARIANCE: ("Label-noise variance", colours.RISING),
    MapKind.WEIGHTS: ("Loss weights", colours.FALLING),
    MapKind.UNCERTAINTY: ("The model's uncertainty", colours.RISING),
}


class Overlays(QObject):
    changed = Signal()

    def __init__(self, stage: Stage) -> None:
        super().__init__(stage)
        self._session, self._view = stage.session, stage.view
        self.legend = Legend(stage.view)
        self.map_kind: MapKind | None = None
        self.proposing = False
        self.proposals: np.ndarray | None = None
        stage.arrived.connect(self._start_over)
        self._session.maps_changed.connect(self._fetch)
        self._view.pointed.connect(self._read_value)

    def show_map(self, kind: MapKind | None) -> None:
        self.map_kind = kind
        self._view.set_backdrop(map=None)
        self._fetch()

    def next_map(self) -> None:
        kinds = [None, *MAPS]
        self.show_map(kinds[(kinds.index(self.map_kind) + 1) % len(kinds)])

    def toggle_gamma(self) -> None:
        self._view.set_scene(by_gamma=not self._view.scene.by_gamma)
        self._fetch()

    def propose(self) -> None:
        """Show the model's points on an image that has none; asked again, keep them."""
        name, proposals = self._session.image, self.proposals
        if name is None or self._view.picture is None:
            return
        if len(self._view.scene.points):
            self._session.say("The model proposes points only for an image that has none")
        elif proposals is None:
            self.proposing = True
            self._fetch()
        elif len(proposals) and self._session.attempt(lambda: self._session.workspace.edit.add(name, proposals)):
            self._session.say(f"Added {counted(len(proposals), 'point')}")
            self.drop_proposals()

    def drop_proposals(self) -> None:
        if self.proposing:
            self._view.set_scene(ghosts=None)
            self._start_over()

    def _start_over(self) -> None:
        self.proposing, self.proposals = False, None
        self._fetch()

    def _fetch(self) -> None:
        name, view, waiting = self._session.image, self._view, ""
        if name and view.picture and self.map_kind:
            title, stops = MAPS[self.map_kind]
            values, shown = self._session.background.map(name, self.map_kind), view.backdrop.map
            if values is not None and (shown is None or shown.map is not values):
                view.set_backdrop(map=colours.ColouredMap.of(values, title, stops))
            elif shown is None:
                waiting = f"{title}: working it out…"
        if name and self.proposing and self.proposals is None:
            self.proposals = self._session.background.proposals(name)
            view.set_scene(ghosts=self.proposals)
        of_map = view.backdrop.map.scale if view.backdrop.map else None
        self.legend.show_scales(of_map, colours.GAMMA_SCALE if view.scene.by_gamma else None, waiting)
        self.changed.emit()

    def _read_value(self, place: tuple[float, float] | None) -> None:
        shown = self._view.backdrop.map
        self.legend.map_bar.show_value(shown.value_at(*place) if shown and place else None)
        self.legend.gamma_bar.show_value(self._view.hovered_gamma)
