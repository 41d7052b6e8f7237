"""How well wrong joints are found, before and after training on the spoiled labels. See docs/figures.md.

`mouse` and `shapes` need ANNOTATOR_DATA, with the yardstick bench/qa_bench.py beside it. `figures` generates people,
several to an image and partly hidden, and plants mistakes of its own, which the same yardstick scores.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import numpy as np
from finder import DATA, YARDSTICK, audited, planted, python
from PIL import Image

from annotator import api
from annotator.labels.skeleton import Skeleton
from annotator.scenes.figures import JOINTS, figure_scene

RATES = {"shifted": 0.03, "missing": 0.03}  # for each joint
SWAP_RATE = 0.03  # for each pair
SLIPS = (0.07, 0.4)  # of a figure's height


def mistake(kind: str, true: complex, *at: complex, scale: float = 0) -> dict[str, object]:
    return {"kind": kind, "true": [true.real, true.imag], "at": [[one.real, one.imag] for one in at], "scale": scale}


def spoiled(pose: np.ndarray, shown: np.ndarray, rng: np.random.Generator) -> tuple[list[float], list[dict]]:
    """COCO's list of keypoints, and the mistakes in it."""
    pose, shown, mistakes, height = pose.copy(), shown.copy(), [], float(np.ptp(pose.imag))
    free = shown.copy()
    for joint, other in enumerate(Skeleton.of(JOINTS).opposites):
        if joint < other and shown[joint] and shown[other] and rng.random() < SWAP_RATE:
            pose[[joint, other]], free[[joint, other]] = pose[[other, joint]], False
            mistakes.append(mistake("swapped", pose[joint], pose[joint], pose[other]))
    for joint in np.flatnonzero(free):
        true, draw = pose[joint], rng.random()
        if draw < RATES["shifted"]:
            pose[joint] += height * rng.uniform(*SLIPS) * np.exp(2j * np.pi * rng.random())
            mistakes.append(mistake("shifted", true, pose[joint]))
        elif draw > 1 - RATES["missing"]:
            shown[joint] = False
            mistakes.append(mistake("missing", true, scale=2 * SLIPS[0] * height))
    return (np.column_stack([pose.real, pose.imag, np.full(len(pose), 2)]) * shown[:, None]).ravel().tolist(), mistakes


def planted_figures(work: Path, seed: int, count: int) -> Path:
    rng, images, annotations, truth = np.random.default_rng(seed), [], [], {}
    (data := work / "planted" / "data").mkdir(parents=True)
    for number in range(count):
        scene, name = figure_scene(rng), f"{number:04}"
        Image.fromarray(scene.pixels).save(data / f"{name}.jpg", quality=92)
        images.append({"id": number, "file_name": f"{name}.jpg"})
        truth[name] = []
        for pose, shown in zip(scene.poses, scene.shown, strict=True):
            keypoints, mistakes = spoiled(pose, shown, rng)
            annotations.append({"id": len(annotations), "image_id": number, "category_id": 1, "keypoints": keypoints})
            truth[name] += mistakes
    categories = [{"id": 1, "name": "figure", "keypoints": JOINTS}]
    (data / "poses.json").write_text(
        json.dumps({"images": images, "annotations": annotations, "categories": categories})
    )
    (data.parent / "truth.json").write_text(json.dumps(truth))
    return data.parent


def scored(dataset: Path, work: Path) -> dict[str, float]:
    audited(dataset / "data", work)
    return json.loads(python(YARDSTICK, "score", dataset, work / "findings.csv"))


def measured(dataset: Path, work: Path, minutes: float) -> dict[str, object]:
    before, began = scored(dataset, work), time.monotonic()
    said = python("-m", "annotator", "train", dataset / "data", "--project", work / "project", "--minutes", minutes)
    seconds = round(time.monotonic() - began)
    return {"before": before, "seconds": seconds, "said": said.strip(), "after": scored(dataset, work)}


def by_shape(work: Path, seeds: list[int]) -> dict[str, float]:
    """Before any training, with the seeds scored as one set: each alone has too few findings to tell a calibration."""
    truth, rows = {}, []
    for seed in seeds:
        dataset = planted(DATA / "mouse", work / str(seed), "--seed", seed)
        with api.Workspace.open(dataset / "data") as workspace:
            api.write_findings(api.audit(workspace), work / "findings.csv")
        header, *own = (work / "findings.csv").read_text(encoding="utf-8-sig").splitlines()
        rows += [row.replace(".png,", f"-{seed}.png,", 1) for row in own]
        truth |= {f"{name}-{seed}": one for name, one in json.loads((dataset / "truth.json").read_bytes()).items()}
    (work / "findings.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    (work / "truth.json").write_text(json.dumps(truth), encoding="utf-8")
    return json.loads(python(YARDSTICK, "score", work, work / "findings.csv"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["mouse", "figures", "shapes"])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--minutes", type=float, default=10)
    parser.add_argument("--images", type=int, default=150, help="of figures")
    args = parser.parse_args()
    if args.case == "shapes":
        with tempfile.TemporaryDirectory() as folder:
            print(json.dumps(by_shape(Path(folder), args.seeds)))
        return
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            work = Path(folder)
            if args.case == "mouse":
                dataset = planted(DATA / "mouse", work, "--seed", seed)
            else:
                dataset = planted_figures(work, seed, args.images)
            print(json.dumps({"case": args.case, "seed": seed, **measured(dataset, work, args.minutes)}), flush=True)


if __name__ == "__main__":
    main()
