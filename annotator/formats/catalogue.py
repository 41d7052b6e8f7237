"""Every format that is read."""

from annotator.errors import InputError
from annotator.formats.cclabeler import CcLabeler
from annotator.formats.cell_counter import CellCounter
from annotator.formats.coco import Coco
from annotator.formats.csv_table import CsvTable, NamedCsvTable
from annotator.formats.cvat import Cvat
from annotator.formats.deeplabcut import DeepLabCut
from annotator.formats.dot_map import DotMap
from annotator.formats.dotdotgoose import DotDotGoose
from annotator.formats.jhu import Jhu
from annotator.formats.label_studio import LabelStudio
from annotator.formats.labelme import LabelMe
from annotator.formats.mall import Mall
from annotator.formats.mot import Mot
from annotator.formats.mpii import Mpii
from annotator.formats.napari import Napari
from annotator.formats.npy import Npy
from annotator.formats.nwpu import Nwpu
from annotator.formats.otb import Otb
from annotator.formats.parsing.document import Document
from annotator.formats.shanghaitech import ShanghaiTech
from annotator.formats.ucf import Ucf
from annotator.formats.via import Via
from annotator.formats.via_csv import ViaCsv
from annotator.formats.xy_text import NamedXyText, XyText
from annotator.formats.yolo import Yolo

# Where two fit equally well, the earlier is taken.
_IN_ORDER: tuple[type[Document], ...] = (
    Coco,  # before other JSON, because it can tell its own large files without parsing them
    *(ShanghaiTech, Mall, Nwpu, Ucf),
    *(LabelMe, Cvat, Via, ViaCsv, LabelStudio, DotDotGoose, CcLabeler, CellCounter, Mpii, DeepLabCut),
    *(XyText, CsvTable, Napari, Jhu, Yolo, Otb, Mot, Npy, DotMap),
)
FORMATS = {format.name: format for format in _IN_ORDER}
CONVERSIONS = {format.name: format for format in (CsvTable, XyText, Npy, ShanghaiTech, Ucf, Nwpu, Coco, LabelMe, Cvat)}


def format_named(name: str) -> type[Document]:
    if name.casefold() not in FORMATS:
        raise InputError(f"{name!r} is not a format that is read; choose one of {', '.join(sorted(FORMATS))}")
    return (FORMATS | {"csv": NamedCsvTable, "xy": NamedXyText})[name.casefold()]
