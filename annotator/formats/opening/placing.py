"""The label files of one format, placed on their images."""

import posixpath
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from annotator.errors import InputError
from annotator.formats.opening.listing import Listing, folder_of, stem_of, suffix_of
from annotator.formats.opening.pairing import Images, Match, is_picture_file
from annotator.formats.opening.recognition import Candidate, Format, cause_of, parse
from annotator.formats.parsing.document import Document, Fit, Picture
from annotator.formats.parsing.files import File
from annotator.imaging.decoding import VIDEO_SUFFIXES, frame_count
from annotator.labels.dataset import Problem

_OPENED_ORPHANS = 50  # past this many label files with no image, they are listed without a look inside
_FRAME = re.compile(r"(.+)#(\d+)")
_DEFAULT_NAME = re.compile(r"(results?|points?|spots|labels?|annotations?|coord\w*|measurements|export)[\W\d_]*", re.I)


Opened = tuple[Document, Picture]


@dataclass(frozen=True, slots=True)
class Place:
    """Where one sample's labels are."""

    file: str
    source: Path | None = None
    frame: int | None = None
    document: Document | None = None  # None for a file of one image, which is read each time it is needed
    picture: Picture | None = None


class Placing:
    """Files that name their images are placed first, then the rest by their own names, then what is left."""

    def __init__(self, format: Format, listing: Listing, candidates: list[Candidate]) -> None:
        self.format, self.listing = format, listing
        self.places: dict[str, Place] = {}  # by the sample's name
        self.files: list[str] = []  # all that are in this format, placed or not
        self.problems: list[Problem] = []
        self.images_used: set[str] = set()
        self.sequence = False
        self._images = Images(listing.images.keys() | listing.videos.keys())
        self._alone = sum(one.fits for one in candidates) == 1
        self._matches: dict[str, Match] = {}
        # Only a look inside tells which frames of a video a file labels.
        plain = [] if listing.videos and not listing.images else candidates
        unopened = {one.name: (one, None) for one in plain if not (one.file or _names_its_image(one.name))}
        by_stem = self._place_named([one for one in candidates if one.name not in unopened]) | unopened
        paired: dict[str, str] = {}
        for fits in (True, False):  # a file that does not fit is a broken label only if its image has no other
            names = [name for name, (candidate, _) in by_stem.items() if candidate.fits == fits]
            paired |= self._images.by_stem(names, {*self.images_used, *paired.values()})
        for name, image in paired.items():
            self._put(name, by_stem[name][1], image)
        orphans = [one for name, one in by_stem.items() if name not in paired]
        if len(orphans) <= _OPENED_ORPHANS or self.format.suffixes[0] in (".json", ".xml"):
            late = self._place_named(
                [candidate for candidate, _ in orphans if candidate.name in unopened], orphaned=True
            )
            orphans = [one for one in orphans if one[0].name not in unopened] + list(late.values())
        for candidate, opened in orphans:
            self._place_orphan(candidate, opened)
        self.files = sorted({place.file for place in self.places.values()} | {*self.files})

    def _place_named(
        self, candidates: list[Candidate], *, orphaned: bool = False
    ) -> dict[str, tuple[Candidate, Opened | None]]:
        """Place the files that name their images, and return the others."""
        others: dict[str, tuple[Candidate, Opened | None]] = {}
        claims = []
        for candidate in candidates:
            try:
                document, pictures = self._open(candidate, checked=orphaned)
            except InputError:
                others[candidate.name] = replace(candidate, file=File(self.listing.root / candidate.name)), None
                continue
            for picture in pictures:
                match, frame = self._find(picture.image or stem_of(candidate.name), candidate.name, picture)
                lone = len(pictures) == 1 and not document.sequence
                # A file that was renamed with its image still has the old name inside.
                if lone and match and picture.key is frame is None and stem_of(match.image) != stem_of(candidate.name):
                    match = self._images.by_name(stem_of(candidate.name), candidate.name) or match
                if lone and match is None:
                    others[candidate.name] = candidate, (document, picture)
                else:
                    claims.append((match, candidate.name, document, replace(picture, frame=frame)))
        for match, name, document, picture in sorted(
            claims, key=lambda claim: claim[0][:3] if claim[0] else (), reverse=True
        ):
            earlier = self._matches.get(match.image) if match else None
            if match is None or (earlier and earlier[:3] > match[:3]):
                self._put_missing(name, (document, picture))
            else:
                self._matches.setdefault(match.image, match)
                self._put(name, (document, picture), match.image)
        return others

    def _open(self, candidate: Candidate, *, checked: bool = False) -> tuple[Document, list[Picture]]:
        file = candidate.file or File(self.listing.root / candidate.name)
        with file.read_as(self.format.title):
            candidate.fits = candidate.fits and not (checked and self.format.fit(file) == Fit.NO)
            if not candidate.fits:
                raise file.error(f"is not {self.format.title}")
            document = parse(self.format, file)
            pictures = document.pictures(self._frames(candidate.name) if document.sequence else [])
        self.sequence |= document.sequence
        self.files.append(candidate.name)
        self.problems += [Problem(candidate.name, remark) for remark in document.remarks]
        return document, pictures

    def _frames(self, label: str) -> list[Picture]:
        """The images near a label file, or the frames of the video near it, each with its number as its key."""
        names = self._images.frames_near(label)
        stills = [name for name in names if name in self.listing.images]
        if len(names) == 1 and not stills:
            return [Picture(f"/{names[0]}", at + 1, at) for at in range(frame_count(self.listing.source(names[0])))]
        numbers = [re.findall(r"\d+", stem_of(name))[-1:] for name in stills]
        if not all(numbers) or len({int(found[0]) for found in numbers}) < len(stills):
            return [Picture(f"/{name}", at + 1) for at, name in enumerate(stills)]
        return [Picture(f"/{name}", int(found[0])) for name, found in zip(stills, numbers, strict=True)]

    def _find(self, name: str, label: str, picture: Picture) -> tuple[Match | None, int | None]:
        if name.startswith("/") and name[1:] in self._images.names:  # one of `_frames`
            return Match(True, 0, (0, 0), name[1:]), picture.frame
        if self.format.sequence or not (picture.image or _names_its_image(label)):
            return None, picture.frame
        if (framed := _FRAME.fullmatch(name)) and is_picture_file(framed[1]):
            return self._images.by_name(framed[1], label), int(framed[2])
        return self._images.by_name(name, label), picture.frame

    def _put(self, label: str, opened: Opened | None, image: str) -> None:
        source = self.listing.source(image)
        framed = suffix_of(image) in (".tif", ".tiff", *VIDEO_SUFFIXES)
        frames: Sequence[int | None] = self._stack_frames(*opened, source) if framed and opened else []
        if image in self.listing.videos and not (frames or (opened and opened[1].frame is not None)):
            self.problems.append(Problem(label, f"does not say which frames of {image} it labels, and is left out"))
            return
        self.images_used.add(image)
        if opened is None:
            self._add(image, Place(label, source))
            return
        document, picture = opened
        for frame in frames or [picture.frame]:
            shown = frame if framed else None
            place = Place(label, source, shown, document, replace(picture, frame=frame, source=source))
            self._add(image if shown is None else f"{image}#{shown}", place)

    def _stack_frames(self, document: Document, picture: Picture, source: Path) -> list[int]:
        try:
            frames = document.frames(picture) if picture.frame is None else []
            return frames if frames and frame_count(source) > 1 else []
        except InputError:  # told when the points or the image are read
            return []

    def _add(self, name: str, place: Place) -> None:
        if (earlier := self.places.setdefault(name, place)) is not place:
            self.files.append(place.file)
            advice = "" if earlier.file == place.file else "; open this file itself to review them"
            self.problems.append(
                Problem(place.file, f"its labels for {name} are set aside for {earlier.file}'s{advice}")
            )

    def _place_orphan(self, candidate: Candidate, opened: Opened | None) -> None:
        """A file whose name is that of no image."""
        if opened is None and candidate.file:
            try:
                self._open(candidate)
            except InputError as error:
                if candidate.fits:
                    self.files.append(candidate.name)
                    self.problems.append(Problem(candidate.name, cause_of(error, candidate.file.path)))
                return
        if not candidate.fits:
            return
        if opened and self._alone and not opened[1].image and self._place_alone(candidate.name, *opened):
            return
        self._put_missing(candidate.name, opened)

    def _place_alone(self, label: str, document: Document, picture: Picture) -> bool:
        """The only label file: Results.csv belongs to the only image, and a column of frames to the images in order."""
        names, wanted = list(self._images.names), document.frames(picture)
        if len(names) == 1 and (len(wanted) > 1 or _DEFAULT_NAME.fullmatch(stem_of(label))):
            self._put(label, (document, picture), names[0])
            return True
        frames = self._frames(label) if len(wanted) > 1 else []
        numbered = {frame.key: frame for frame in frames}
        found = numbered if numbered.keys() >= {*wanted} else dict(enumerate(frames))
        if not frames or not found.keys() >= {*wanted}:
            return False
        for number, frame in found.items():
            self._put(label, (document, replace(picture, frame=number)), frame.image[1:])
        self.sequence = True
        return True

    def _put_missing(self, label: str, opened: Opened | None) -> None:
        document, picture = opened or (None, None)
        image = picture.image.replace("\\", "/") if picture else ""
        name = posixpath.normpath(posixpath.join(folder_of(label), image or stem_of(label)))
        if "/" in image and not image.startswith("../"):
            name = image.lstrip("/")
        if picture and picture.frame is not None and not _FRAME.fullmatch(name):
            name += f"#{picture.frame}"
        if name in self.places or name in self.listing.images:
            name = f"{label}/{name.rpartition('/')[2]}"
        self._add(name, Place(label, None, None, document, picture))

    def missing_images(self) -> list[Problem]:
        """One for each label file."""
        missing = {name: place for name, place in self.places.items() if place.source is None}
        counts, problems = Counter(place.file for place in missing.values()), dict[str, Problem]()
        for name, place in missing.items():
            named = f" {name}" if place.picture and place.picture.image else ""
            many = f"{counts[place.file]:,} of its images were not found, such as {name}"
            message = many if counts[place.file] > 1 else f"its image{named} was not found"
            problems.setdefault(place.file, Problem(place.file, message))
        return list(problems.values())


def _names_its_image(label: str) -> bool:
    """As `a.jpg.txt` and `clip.mp4#120.txt` do."""
    return is_picture_file(stem_of(label).rpartition("#")[0]) or is_picture_file(stem_of(label))
