"""The arguments and options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Device(StrEnum):
    AUTO = "auto"
    CUDA = "cuda"
    MPS = "mps"
    CPU = "cpu"


class Exif(StrEnum):
    APPLY = "apply"
    IGNORE = "ignore"


DatasetArgument = Annotated[
    Path, typer.Argument(metavar="DATASET", help="A folder, or a label file.", show_default=False)
]
ProjectOption = Annotated[
    Path | None,
    typer.Option("--project", metavar="DIR", help="Keep edits, findings and models here, not in DATASET/.annotator."),
]
InputFormatOption = Annotated[
    str | None, typer.Option("--input-format", metavar="F", help="The labels' format, where it is not recognised.")
]
ImagesOption = Annotated[
    Path | None, typer.Option("--images", metavar="DIR", help="Where the images are, if not with the labels.")
]
ExifOption = Annotated[
    Exif | None, typer.Option("--exif", help="Whether the points follow the photos' EXIF rotation. It is remembered.")
]
DeviceOption = Annotated[Device, typer.Option("--device", help="Where the network runs.")]
SeedOption = Annotated[int, typer.Option("--seed", min=0, max=2**32 - 1, metavar="N", help="For all that is random.")]
ModelOption = Annotated[
    Path | None, typer.Option("--model", metavar="M", help="A .safetensors file to use in place of the active model.")
]
StartOption = Annotated[
    Path | None, typer.Option("--from", metavar="M", help="Start from this model, not from the active one.")
]
