"""What SQLite's errors mean to a user."""

import sqlite3
from pathlib import Path

_HINDRANCES = {
    sqlite3.SQLITE_FULL: "the disk is full",
    sqlite3.SQLITE_IOERR: "the disk is full, failing or unplugged",
    sqlite3.SQLITE_CANTOPEN: "its folder is read-only, or the disk is full",
    sqlite3.SQLITE_READONLY: "it is read-only",
    sqlite3.SQLITE_PERM: "it is read-only",
    sqlite3.SQLITE_BUSY: "another program has locked it",
    sqlite3.SQLITE_NOMEM: "there is not enough memory",
}


def hindrance(path: Path, error: Exception) -> str | None:
    """Why a sound database cannot be used just now. None where the file itself is at fault."""
    code = getattr(error, "sqlite_errorcode", 0)
    if code == sqlite3.SQLITE_READONLY_DBMOVED or not path.parent.exists():
        return "it was moved or deleted while it was open"
    return _HINDRANCES.get(code & 0xFF)  # the other bits only refine it
