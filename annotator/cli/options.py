"""The options that several commands share."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer


def one_of(names: Iterable[str], help: str) -> Any:
    """An option whose value is one of these names."""
    known = list(names)

    def checked(name: str) -> str:
        if name not in known:
            raise typer.BadParameter(f"{name!r} is not one of {', '.join(known)}.")
        return name

    return typer.Option(parser=checked, metavar="|".join(known), help=help)


_FORMAT_HELP = (
    "csv, xy, npy, shanghaitech, ucf, nwpu, coco, labelme, cvat, density-npy or density-h5. "
    "Default: the format that was read."
)

ProjectOption = Annotated[
    Path | None, typer.Option(metavar="DIR", help="Keep edits, findings and models here, not in DATASET/.annotator.")
]
DeviceOption = Annotated[str, one_of(["auto", "cuda", "mps", "cpu"], help="Where the network runs.")]
SeedOption = Annotated[int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For all that is random.")]
ModelOption = Annotated[
    Path | None, typer.Option(metavar="M", help="A .safetensors file to use in place of the active model.")
]
StartOption = Annotated[
    Path | None, typer.Option("--from", metavar="M", help="Start from this model, not from the active one.")
]
ModelOutOption = Annotated[
    Path | None, typer.Option(metavar="M", help="Write the new model here, and leave the active one as it is.")
]
TrunkOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="ImageNet weights for a new network, in place of the hub's.")
]
FormatOption = Annotated[str | None, typer.Option(metavar="F", help=_FORMAT_HELP)]
OverwriteOption = Annotated[bool, typer.Option("--overwrite", help="Replace files of the same names in OUT.")]
