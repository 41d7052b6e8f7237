"""Small widgets as the whole window makes them. Names come from users' files, so all text is plain text."""

import html
from collections.abc import Callable

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QBoxLayout, QHBoxLayout, QLabel, QLayout, QPushButton, QSlider, QVBoxLayout, QWidget

STRETCH = None  # in a row or a column: the place that takes up the spare room


def label(text: str = "", role: str | None = None, wrap: bool = False) -> QLabel:
    made = QLabel()
    made.setTextFormat(Qt.TextFormat.PlainText)
    made.setText(text)
    made.setProperty("role", role)
    made.setWordWrap(wrap)
    return made


def button(text: str, slot: Callable[[], object], role: str | None = None) -> QPushButton:
    """A button that a click does not focus, so that the keys go on reaching the view."""
    made = QPushButton(text)
    made.setProperty("role", role)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.clicked.connect(lambda: slot())
    return made


def slider(low: int, high: int, value: int, slot: Callable[[int], object]) -> QSlider:
    made = QSlider(Qt.Orientation.Horizontal)
    made.setRange(low, high)
    made.setValue(value)
    made.setFocusPolicy(Qt.FocusPolicy.TabFocus)
    made.valueChanged.connect(slot)
    return made


def plain_tip(text: str) -> str:
    """A tooltip that shows the text as it is; Qt would otherwise take anything like a tag for markup."""
    return f"<p style='white-space:pre-wrap'>{html.escape(text)}</p>"


def counted(number: int, noun: str) -> str:
    """Such as: 1 point; 1,200 points."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def row(*parts: QWidget | QLayout | None, margin: int = 0, gap: int = 6) -> QBoxLayout:
    return _filled(QHBoxLayout(), parts, margin, gap)


def column(*parts: QWidget | QLayout | None, margin: int = 0, gap: int = 6) -> QBoxLayout:
    return _filled(QVBoxLayout(), parts, margin, gap)


def _filled(box: QBoxLayout, parts: tuple[QWidget | QLayout | None, ...], margin: int, gap: int) -> QBoxLayout:
    box.setContentsMargins(margin, margin, margin, margin)
    box.setSpacing(gap)
    for part in parts:
        if isinstance(part, QWidget):
            box.addWidget(part)
        elif isinstance(part, QLayout):
            box.addLayout(part)
        else:
            box.addStretch(1)
    return box
