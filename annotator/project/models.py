"""The models of a project, each a weights file with a card beside it, and which of them is active."""

import json
import logging
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from math import isfinite
from pathlib import Path

from annotator.bundled import SHIPPED_MODEL
from annotator.errors import InputError
from annotator.project.files import refuse_newer, write_text

VERSION = 1
SHIPPED = "shipped"

Figures = tuple[float, float]  # mean average precision and count error on held-out images; NaN if not measured

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ModelInfo:
    key: str
    title: str
    path: Path
    created: datetime | None = None
    steps: int = 0
    mean_ap: float | None = None  # on held-out images
    count_error: float | None = None
    message: str = ""
    shipped_figures: dict | None = field(default=None, repr=False, compare=False)  # where training began with that one


class Models:
    """Reads the folder anew each time, because training may add to it from another process."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def all(self) -> list[ModelInfo]:
        """The shipped model, then the trained ones, oldest first."""
        trained = list(filter(None, (self._read(f"{number}") for number in self._numbers())))
        measured = [model.shipped_figures for model in trained if model.shipped_figures]
        return [_shipped(**measured[-1]) if measured else _shipped(), *trained]

    @property
    def active(self) -> ModelInfo:
        try:
            key = (self.folder / "active.txt").read_text(encoding="utf-8", errors="replace").strip()
        except OSError:
            return _shipped()
        return (key.isdecimal() and self._read(key)) or _shipped()

    def activate(self, key: str) -> None:
        if key not in [model.key for model in self.all()]:
            raise InputError(f"{self.folder}: there is no model {key}")
        write_text(self.folder / "active.txt", key)

    def next_path(self) -> Path:
        """Where the next model's weights go. It joins the list when `add` writes its card."""
        return self.folder / f"{max(self._numbers(), default=0) + 1}.safetensors"

    def add(self, path: Path, *, steps: int, message: str, start: str, before: Figures, after: Figures) -> ModelInfo:
        """`start` is the key of the model that training began with, if it is one of these; `before` are its figures."""
        created = datetime.now(UTC).isoformat(timespec="seconds")
        card = {"version": VERSION, "created": created, "steps": steps, "message": message, **_named(after)}
        write_text(path.with_suffix(".json"), json.dumps(card | {"start": {start: _named(before)}}, indent=1))
        return self.all()[-1]

    def _numbers(self) -> list[int]:
        return sorted(int(card.stem) for card in self.folder.glob("*.json") if card.stem.isdecimal())

    def _read(self, key: str) -> ModelInfo | None:
        path, weights = self.folder / f"{key}.json", self.folder / f"{key}.safetensors"
        try:
            card = json.loads(path.read_bytes())
            refuse_newer(path, card["version"], VERSION)
            created = datetime.fromisoformat(card["created"]).astimezone()
            figures = (card[name] for name in ("steps", "mean_ap", "count_error", "message"))
            model = ModelInfo(key, f"Model {key}", weights, created, *figures)
            return replace(model, shipped_figures=card["start"].get(SHIPPED)) if weights.exists() else None
        except (OSError, ValueError, KeyError, TypeError) as error:
            logger.warning("%s: the model's card cannot be read: %s", path, error)
            return None


def _shipped(mean_ap: float | None = None, count_error: float | None = None) -> ModelInfo:
    return ModelInfo(SHIPPED, "Shipped model", SHIPPED_MODEL, mean_ap=mean_ap, count_error=count_error)


def _named(figures: Figures) -> dict[str, float | None]:
    pairs = zip(("mean_ap", "count_error"), figures, strict=True)
    return {name: float(value) if isfinite(value) else None for name, value in pairs}
