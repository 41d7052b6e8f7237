"""What both kinds of export use."""

from collections.abc import Callable, Sequence

from annotator.errors import InputError
from annotator.imaging.decoding import Header, read_header
from annotator.labels.dataset import Sample
from annotator.labels.points import Points

PointsOf = Callable[[Sample], Points | None]  # None for an image that has no labels
Output = tuple[str, bytes]  # a path relative to the export, and the file's content


def header_of(sample: Sample) -> Header | None:
    """None where the image is missing or broken, which does not keep its labels from being written."""
    try:
        return read_header(sample.source) if sample.source else None
    except InputError:
        return None


def size_of(sample: Sample) -> tuple[int, int] | None:
    """Of the image as displayed."""
    header = header_of(sample)
    return header.size(header.orientation == 1 or sample.upright) if header else None


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:3]) + (f" and {len(names) - 3:,} more" if len(names) > 3 else "")
