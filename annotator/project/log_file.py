"""The edit log's file: its tables, its version, and how it is opened."""

import sqlite3
from contextlib import closing, suppress
from pathlib import Path

from annotator.errors import InputError
from annotator.project.files import refuse_newer

LOG = "edits.sqlite"
VERSION = 2

_APPEND_ONLY = {
    # action: "do"; "undo" or "redo" of the step `target`; "merge" of a label file that changed outside the program.
    "steps": "id INTEGER PRIMARY KEY, action TEXT, target INTEGER, title TEXT, who TEXT, at REAL",
    "touches": "step INTEGER, image TEXT, points INTEGER",
    # x is NULL for an added point, new_x for a deleted one. new_rest is NULL where it equals rest.
    "changes": """step INTEGER, image TEXT, point INTEGER, x REAL, y REAL, label TEXT,
        new_x REAL, new_y REAL, new_label TEXT, rest TEXT, cause TEXT, new_rest TEXT""",
    "decisions": """step INTEGER, image TEXT, kind TEXT, verdict TEXT, score REAL, confidence REAL, model TEXT,
        note TEXT, bulk INTEGER, finding TEXT""",
    "marks": "step INTEGER, kind TEXT, target TEXT, value TEXT",
    # The label file as last seen, in its own order: little-endian int64 ids, float64 x and y, and JSON classes.
    "imports": "id INTEGER PRIMARY KEY, image TEXT, ids BLOB, xy BLOB, labels TEXT, digest TEXT",
    "notes": "topic TEXT, data TEXT, who TEXT, at REAL",
}
_INDEXED = [("changes", "image"), ("changes", "step"), ("decisions", "image"), ("decisions", "step")]
_INDEXED += [("imports", "image")]

_SCHEMA = ";".join(
    [
        "BEGIN",
        *(f"CREATE TABLE {table} ({columns})" for table, columns in _APPEND_ONLY.items()),
        *(f"CREATE INDEX {table}_by_{column} ON {table} ({column})" for table, column in _INDEXED),
        *(
            f"CREATE TRIGGER no_{verb}_{table} BEFORE {verb} ON {table} BEGIN SELECT RAISE(ABORT, 'append only'); END"
            for table in _APPEND_ONLY
            for verb in ("update", "delete")
        ),
        "CREATE TABLE bookmark (id INTEGER PRIMARY KEY CHECK (id = 1), value TEXT)",
        f"PRAGMA user_version = {VERSION}",
        "COMMIT",
    ]
)
_FROM_FORMAT_1 = "BEGIN; ALTER TABLE changes ADD COLUMN new_rest TEXT; PRAGMA user_version = 2; COMMIT"


def connect(path: Path, *, snapshot: bool) -> sqlite3.Connection:
    """Open the log for its one writer, or else a private copy of it in memory."""
    connection = sqlite3.connect(":memory:" if snapshot else path, timeout=30, check_same_thread=False)
    try:
        if snapshot and path.exists():
            with closing(sqlite3.connect(path, timeout=30)) as source:
                source.backup(connection)
        version = connection.execute("PRAGMA user_version").fetchone()[0]
        refuse_newer(path, version, VERSION)
        # A rollback journal, because write-ahead logging does not work on network drives.
        connection.executescript("PRAGMA journal_mode = TRUNCATE; PRAGMA synchronous = FULL")
        if version < VERSION:
            connection.executescript(_FROM_FORMAT_1 if version else _SCHEMA)
    except BaseException:
        connection.close()
        raise
    return connection


def edited_images(path: Path) -> list[str]:
    """Those whose points were ever changed, at a glance: none where there is no log, or it cannot be read now."""
    with suppress(sqlite3.Error, OSError):
        if path.exists():
            with closing(sqlite3.connect(path, timeout=2)) as log:
                return [image for (image,) in log.execute("SELECT DISTINCT image FROM touches WHERE points")]
    return []


def unreadable(path: Path, error: sqlite3.Error) -> InputError:
    return InputError(
        f"{path}: the edit log cannot be opened: {error}. It has been left as it is. "
        "Restore it from a backup, or start a new project with --project."
    )
