"""Times opening a large data set, in a fresh process each time.

python benchmarks/opening.py [--images 5000] [--points 2000000] [--formats xy csv] [--keep FOLDER]
"""

import argparse
import io
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from annotator.formats.registry import read_dataset, write_dataset
from annotator.labels.points import Points

WIDTH, HEIGHT = 1024, 768
RUNS = 3

# All that the window waits for before it can draw: the list of images, and the first one's pixels and points.
FIRST_IMAGE = """
import sys
from annotator.workflows.workspace import Workspace
with Workspace.open(sys.argv[1], project=sys.argv[2]) as opened:
    opened.pixels(opened.names[0]), opened.points(opened.names[0])
"""


def make_set(folder: Path, format: str, images: int, points: int) -> Path:
    root = folder / f"{format}-{images}-{points}"
    if root.exists():
        return root
    rng = np.random.default_rng(0)
    photo = io.BytesIO()
    Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize((WIDTH, HEIGHT)).save(photo, "JPEG", quality=30)
    (root / "images").mkdir(parents=True)
    for number in range(images):
        (root / "images" / f"IMG_{number}.jpg").write_bytes(photo.getvalue())
    counts = iter(rng.multinomial(points, rng.dirichlet(np.ones(images))))  # from a few to ten times the mean
    write_dataset(
        read_dataset(root),
        lambda _: Points.at((rng.random((next(counts), 2)) * (WIDTH, HEIGHT)).round(3)),
        root,
        format,
    )
    return root


def seconds(home: Path, *arguments: object) -> float:
    start = time.perf_counter()
    environment = os.environ | {"XDG_CACHE_HOME": str(home), "WIN_PD_OVERRIDE_LOCAL_APPDATA": str(home)}
    subprocess.run([sys.executable, *map(str, arguments)], check=True, stdout=subprocess.DEVNULL, env=environment)
    return time.perf_counter() - start


def measure(root: Path) -> list[float]:
    """Nothing is remembered before the first image, nor before `info`."""
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        opening = ("-c", FIRST_IMAGE, root, scratch / "project")
        return [
            seconds(scratch / "one", *opening),
            seconds(scratch / "one", *opening),
            seconds(scratch / "two", "-m", "annotator", "info", root),
            seconds(scratch / "one", "-m", "annotator", "export", root, scratch / "out"),
        ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=5000)
    parser.add_argument("--points", type=int, nargs="+", default=[200_000, 2_000_000])
    parser.add_argument("--formats", nargs="+", default=["xy", "shanghaitech", "npy", "csv", "labelme", "cvat", "coco"])
    parser.add_argument("--runs", type=int, default=RUNS, help="the median of these is shown")
    parser.add_argument("--keep", type=Path, help="make the data sets here, and use them again next time")
    options = parser.parse_args()
    print("| Format | Points | First image | Reopening | `info` | `export` |\n|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as scratch:
        for format in options.formats:
            for points in options.points:
                root = make_set(options.keep or Path(scratch), format, options.images, points)
                times = np.median([measure(root) for _ in range(options.runs)], axis=0)
                print(f"| {format} | {points:,} | " + " | ".join(f"{one:.2f} s" for one in times) + " |", flush=True)


if __name__ == "__main__":
    main()
