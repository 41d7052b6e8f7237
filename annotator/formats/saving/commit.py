"""Putting many files in place, all or none."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterable
from contextlib import ExitStack, suppress
from pathlib import Path

from annotator.errors import InputError
from annotator.formats.saving.common import Output
from annotator.saving import replacing

STAGE = ".annotator-writing-"


def commit(
    files: Iterable[Output],
    folder: Path,
    allow: Callable[[list[str]], None],
    *,
    durable: bool = False,
    stage: Path | None = None,
) -> None:
    """Every file is written aside first, and `allow` may refuse their names. Any failure puts back what was there.

    `durable` is for files that have no other copy: they reach the disk before they replace anything.
    """
    fresh = not folder.exists()
    # Beside a new folder, so that one rename finishes it; inside an old one, whose parent may be read-only.
    stage = stage or (folder.parent if fresh else folder) / f"{STAGE}{secrets.token_hex(4)}"
    try:
        with ExitStack() as undo:
            _make_folders(stage.parent, undo)
            try:
                names = _write(files, stage / "new", durable)
                allow(names)
                if fresh:
                    (stage / "new").rename(folder)
                else:
                    _move_in(names, stage, folder)
            finally:
                shutil.rmtree(stage, ignore_errors=True)
            undo.pop_all()
    except OSError as error:
        raise InputError(f"{folder}: nothing was written: {error.strerror or error}") from None


def _write(files: Iterable[Output], stage: Path, durable: bool) -> list[str]:
    stage.mkdir(parents=True)
    names = []
    for name, data in files:
        if not Path(os.path.normpath(stage / name)).is_relative_to(stage):
            raise InputError(f"{name}: would lie outside the folder that is written, so nothing was written")
        (stage / name).parent.mkdir(parents=True, exist_ok=True)
        if (stage / name).exists():
            raise InputError(f"{name}: two images would have this one label file, so nothing was written; rename one")
        with (stage / name).open("wb") as file:
            file.write(data)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        names.append(name)
    return names


def _move_in(names: list[str], stage: Path, folder: Path) -> None:
    with ExitStack() as undo:
        for at, name in enumerate(names):
            new, target, old = stage / "new" / name, folder / name, stage / str(at)
            _make_folders(target.parent, undo)
            if target.exists():
                shutil.copy2(target, old)
                shutil.copymode(target, new)
                _replace(new, target)
                undo.callback(_replace, old, target)
            else:
                shutil.move(new, target)
                undo.callback(target.unlink)
        undo.pop_all()


def _replace(new: Path, target: Path) -> None:
    """One rename, so that a kill leaves no draft among the labels; a link may have put them on another drive."""
    try:
        new.replace(target)
    except OSError:
        with replacing(target) as draft:
            shutil.move(new, draft)


def _make_folders(folder: Path, undo: ExitStack) -> None:
    def remove(made: Path) -> None:
        with suppress(OSError):
            made.rmdir()

    for missing in reversed([one for one in (folder, *folder.parents) if not one.exists()]):
        missing.mkdir()
        undo.callback(remove, missing)
