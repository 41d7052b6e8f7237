"""What the window remembers between runs. The place in the queue is kept with the data set, not here."""

import json

from platformdirs import user_config_path
from PySide6.QtCore import QByteArray, QSettings

MOST_RECENT = 8
LAYOUT_VERSION = 1  # a layout saved under another number is passed over


class Settings:
    def __init__(self) -> None:
        file = user_config_path("annotator", appauthor=False) / "window.ini"
        self._store = QSettings(str(file), QSettings.Format.IniFormat)

    def text(self, key: str, default: str = "") -> str:
        return str(self._store.value(key, default))

    def state(self, key: str) -> QByteArray:
        value = self._store.value(key)
        return value if isinstance(value, QByteArray) else QByteArray()

    def keep(self, key: str, value: str | QByteArray) -> None:
        self._store.setValue(key, value)

    def recent(self) -> list[dict[str, str]]:
        """Newest first. Each has a "path", and whichever options it was opened with."""
        try:
            return json.loads(self.state("recent").toStdString())
        except ValueError:
            return []

    def add_recent(self, address: dict[str, str]) -> None:
        others = [each for each in self.recent() if each["path"] != address["path"]]
        self.keep("recent", QByteArray(json.dumps([address, *others][:MOST_RECENT]).encode()))

    def flush(self) -> None:
        self._store.sync()
