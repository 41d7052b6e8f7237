"""The options that several commands share."""

from pathlib import Path

import click

PATH = click.Path(path_type=Path, readable=False)  # the workflows say what is wrong with one

project = click.option(
    "--project", type=PATH, metavar="DIR", help="Keep edits, findings and models here, not in DATASET/.annotator."
)
device = click.option(
    "--device",
    type=click.Choice(["auto", "cuda", "mps", "cpu"]),
    default="auto",
    help="Where the network runs. By default, on a GPU if there is one.",
)
seed = click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, metavar="N", help="For all that is random.")
model = click.option("--model", type=PATH, metavar="M", help="A .safetensors file to use in place of the active model.")
start = click.option("--from", "start", type=PATH, metavar="M", help="Start from this model, not from the active one.")
model_out = click.option("--out", type=PATH, metavar="M", help="Write the new model here. The active one stays.")
steps = click.option("--steps", type=click.IntRange(min=1), metavar="N", help="A number of steps, in place of a time.")
trunk = click.option("--trunk", type=PATH, metavar="FILE", help="ImageNet weights for a new network, not the hub's.")
format = click.option(
    "--format",
    metavar="F",
    help="csv, xy, npy, shanghaitech, ucf, nwpu, coco, labelme, cvat, density-npy or density-h5. "
    "By default, the format that was read.",
)
overwrite = click.option("--overwrite", is_flag=True, help="Replace files of the same names in OUT.")
