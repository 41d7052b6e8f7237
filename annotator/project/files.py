"""Small files of a project, and telling whether a file has changed."""

import hashlib
from pathlib import Path

from annotator.errors import InputError
from annotator.saving import replacing


def write_text(path: Path, text: str) -> None:
    with replacing(path) as partial:
        partial.write_text(text, encoding="utf-8")


def stamp(path: Path) -> str:
    """A quick sign of change. A copy of a file may have another stamp, so a new stamp is checked by `digest`."""
    try:
        status = path.stat()
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error
    return f"{status.st_size}-{status.st_mtime_ns}"


def digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()[:32]
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}") from error


def refuse_newer(path: Path, version: int, supported: int) -> None:
    if version > supported:
        raise InputError(
            f"{path}: written by a newer Annotator (format {version}; this one reads up to {supported}). "
            "Update Annotator to open it."
        )
