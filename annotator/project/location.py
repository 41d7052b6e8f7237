"""Which folder holds the project of a data set."""

import hashlib
import json
import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from itertools import count
from pathlib import Path
from typing import Any

from annotator.errors import InputError
from annotator.labels.dataset import Dataset, Problem
from annotator.project.files import write_text
from annotator.project.log_file import LOG, edited_images

FOLDER = ".annotator"
_VIDEOS = "videos"
_ORIGIN = "origin.json"


def locate(dataset: Dataset, *, writing: bool, video: str = "") -> Path:
    """The project's folder, which need not exist yet: inside the data set, or else in the user's data folder.

    A `video` that is opened by itself has its own, because the one beside it may be from another camera.
    """
    root = dataset.root.resolve()
    inside = _inside(root, video)
    home = away = _away_from(root / video)
    if not away.exists():
        earlier = inside if inside.is_dir() else _moved_project(dataset)
        if earlier in (inside, None) and _writable(inside):
            home = inside
        elif earlier:  # the data set is read-only here, or was where it came from
            home = _copy(earlier, away) if writing else earlier
    # One folder can hold several sets of labels for the same images, and each needs its own edit log.
    candidates = (home if number == 1 else home / f"labels-{number}" for number in count(1))
    return next(folder for folder in candidates if _serves(folder, dataset))


def establish(folder: Path, dataset: Dataset, reading: Mapping[str, Any]) -> None:
    """Create the project's folder, and note which data set it is for and the options that it is read with."""
    known = _origin(folder)
    origin = known | {"version": 1, "root": str(dataset.root.resolve()), "images": _fingerprint(dataset)}
    origin |= {name: reading[name] for name in ("exif", "input_format", "task", "sequence", "video") if name in reading}
    if "images" in reading:
        origin["images_folder"] = reading["images"] and _relative(reading["images"], dataset.root)
    origin["label_files"] = sorted(_label_files(dataset).union(known.get("label_files", ())))
    if known != origin:
        write_text(folder / _ORIGIN, json.dumps(origin))


def remembered(folder: Path, root: Path) -> dict[str, Any]:
    """The options that the data set was read with. Edits fit only the points and names that those gave."""
    origin = _origin(folder)
    options = {name: origin.get(name) for name in ("exif", "task", "sequence")}
    if (origin.get("input_format") or origin.get("images_folder")) and edited_images(folder / LOG):
        options["input_format"] = origin.get("input_format")
        if (images := origin.get("images_folder")) and (root / images).is_dir():
            options["images"] = root / images
    return {name: value for name, value in options.items() if value is not None}


def edits_elsewhere(dataset: Dataset, own: Path) -> list[Problem]:
    """The other projects with edits to these labels: those of a folder above or below, or of one label file."""
    root, problems = dataset.root.resolve(), []
    for base, folder in _projects_around(root, _label_files(dataset) | {sample.name for sample in dataset.samples}):
        if folder == own or not (edited := edited_images(folder / LOG)):
            continue
        theirs = {base / name for name in _origin(folder).get("label_files", ())}
        if theirs and theirs.isdisjoint(root / name for name in _label_files(dataset)):
            continue
        ours = {root / sample.name for sample in dataset.samples}
        # With --images, a name is no path from `base`, and the label files alone must tell.
        if any(base / name in ours or (theirs and not (base / name.partition("#")[0]).exists()) for name in edited):
            opened = next(iter(theirs)) if len(theirs) == 1 and base == root else base
            opened = base / video if (video := _origin(folder).get("video")) else opened
            message = "has edits in a project of its own, which count here only once they are written back from there"
            problems.append(Problem(str(opened), message))
    return problems


def _projects_around(root: Path, names: set[str]) -> Iterator[tuple[Path, Path]]:
    """The projects of the folders that hold these files, however far up, each after the folder that it is of."""
    below = set()
    for name in names:
        while (name := name.rpartition("/")[0]) and name not in below:
            below.add(name)
    is_folder = os.path.isdir  # which, unlike Path's, does not raise for a name that is forbidden or too long
    bases = [*root.parents, root, *(root / name for name in sorted(below) if is_folder(f"{root}/{name}/{FOLDER}"))]
    homes = [(base, base / FOLDER) for base in bases]
    homes += [(base, own) for base, home in homes if is_folder(home / _VIDEOS) for own in (home / _VIDEOS).glob("*")]
    for origin in _away_from(root).parent.glob(f"*/{_ORIGIN}"):
        base, video = Path((known := _origin(origin.parent)).get("root", "")), known.get("video", "")
        if (base in bases or base.is_relative_to(root)) and origin.parent == _away_from(base / video):
            inside = _inside(base, video)
            homes = [home for home in homes if home[1] != inside] + [(base, origin.parent)]  # as `locate` prefers it
    for base, home in homes:
        if is_folder(home):
            yield from ((base, folder) for folder in (home, *sorted(home.glob("labels-*"))))


def _relative(path: Path, root: Path) -> str:
    try:
        return Path(os.path.relpath(path, root)).as_posix()
    except ValueError:  # there is no relative path to another drive
        return path.as_posix()


def _copy(earlier: Path, away: Path) -> Path:
    draft = away.with_name(f"{away.name}.partial")
    try:
        draft.mkdir(parents=True, exist_ok=True)
        for source in filter(Path.is_file, earlier.rglob("*")):  # not copytree, which keeps folders read-only
            target = draft / source.relative_to(earlier)
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
        return draft.rename(away)
    except OSError as error:
        raise InputError(f"{earlier}: cannot be copied to {away}: {error.strerror}") from error


def _inside(root: Path, video: str) -> Path:
    return root / FOLDER / _VIDEOS / video if video else root / FOLDER


def _away_from(root: Path) -> Path:
    from platformdirs import user_data_path

    key = hashlib.sha256(os.fsencode(root)).hexdigest()[:12]
    return user_data_path("annotator", appauthor=False) / "projects" / f"{root.name}-{key}"


def _writable(path: Path) -> bool:
    existing = next(folder for folder in (path, *path.parents) if folder.exists())
    # The mode counts as well, because an administrator's access says nothing of what the owner meant.
    return os.access(existing, os.W_OK) and bool(existing.stat().st_mode & (stat.S_IWUSR | stat.S_IWGRP))


def _moved_project(dataset: Dataset) -> Path | None:
    """The latest project of a read-only data set with these very images that is no longer where it was."""
    origins = _away_from(dataset.root).parent.glob(f"*/{_ORIGIN}")
    for path in sorted(origins, key=lambda path: -path.stat().st_mtime):
        origin = _origin(path.parent)
        if origin and not Path(origin["root"]).exists() and origin["images"] == _fingerprint(dataset):
            return path.parent
    return None


def _serves(folder: Path, dataset: Dataset) -> bool:
    """Unless the project is for other label files, which are still there."""
    known = _origin(folder).get("label_files", ())
    return not _label_files(dataset).isdisjoint(known) or not any((dataset.root / name).exists() for name in known)


def _origin(folder: Path) -> dict:
    try:
        return json.loads((folder / _ORIGIN).read_bytes())
    except (OSError, ValueError):
        return {}


def _label_files(dataset: Dataset) -> set[str]:
    paths = {str(sample.label_file) for sample in dataset.samples if sample.label_file}
    root = f"{dataset.root}{os.sep}"
    return {path.removeprefix(root).replace(os.sep, "/") for path in paths}


def _fingerprint(dataset: Dataset) -> str:
    """The names of the images and the sizes of a few: many sets call their images 1.jpg, 2.jpg and so on."""
    sizes = [path.stat().st_size for sample in dataset.samples[:8] if (path := sample.source) and path.exists()]
    return hashlib.sha256(json.dumps([sizes, [sample.name for sample in dataset.samples]]).encode()).hexdigest()[:32]
