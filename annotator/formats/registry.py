"""Opening a data set in whichever format it has, and writing it out."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from annotator.errors import InputError
from annotator.imaging.decoding import IMAGE_SUFFIXES
from annotator.labels.dataset import Dataset, Sample
from annotator.labels.points import Points


def read_dataset(path: Path | str, *, input_format: str | None = None, images: Path | str | None = None) -> Dataset:
    from natsort import natsorted

    root = Path(path).absolute()
    samples = []
    for image in natsorted((p for p in root.rglob("*") if p.suffix.lower() in IMAGE_SUFFIXES), key=str):
        places = [image.with_suffix(".txt"), image.parent.parent / "ground-truth" / f"GT_{image.stem}.mat"]
        samples.append(Sample(image.relative_to(root).as_posix(), image, next(filter(Path.exists, places), None)))
    if not samples:
        raise InputError(f"{path}: holds no images and no labels")
    matlab = any(sample.label_file and sample.label_file.suffix == ".mat" for sample in samples)
    return Dataset(root, "shanghaitech" if matlab else "xy", tuple(samples), (), _read_points)


def _read_points(sample: Sample) -> Points:
    if sample.label_file is None:
        return Points.at([])
    try:
        if sample.label_file.suffix == ".txt":
            return Points.at(np.array(sample.label_file.read_text("utf-8-sig").split(), float))
        from scipy.io import loadmat

        return Points.at(loadmat(sample.label_file)["image_info"][0, 0][0, 0][0])
    except Exception as error:
        raise InputError(f"{sample.label_file}: {error}") from None


def write_dataset(
    dataset: Dataset,
    points_of: Callable[[Sample], Points | None],
    out: Path | str,
    format: str | None = None,
    overwrite: bool = False,
) -> list[str]:
    for sample in dataset.samples:
        if (points := points_of(sample)) is not None:
            target = (Path(out) / sample.name).with_suffix(".txt")
            target.parent.mkdir(parents=True, exist_ok=True)
            np.savetxt(target, points.xy, "%.17g")
    return []
