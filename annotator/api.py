"""The Python interface: all that the commands and the window do. torch is imported only when a network runs."""

from annotator.errors import CancelledError, InputError
from annotator.labels.findings import Finding, Kind, LabelNoise
from annotator.labels.points import Points
from annotator.labels.skeleton import Skeleton
from annotator.labels.task import Task
from annotator.workflows.adapting import adapt
from annotator.workflows.auditing import audit, write_findings
from annotator.workflows.carrying import carried
from annotator.workflows.counting import count, write_counts
from annotator.workflows.describing import describe
from annotator.workflows.exporting import export, write_back
from annotator.workflows.history import changes, decisions
from annotator.workflows.injecting import inject
from annotator.workflows.overview import overview
from annotator.workflows.ranking import Entry, Filter, View
from annotator.workflows.report import write_report
from annotator.workflows.study.studying import Design, study
from annotator.workflows.training import train
from annotator.workflows.workspace import Workspace

__all__ = [
    "CancelledError",
    "Design",
    "Entry",
    "Filter",
    "Finding",
    "InputError",
    "Kind",
    "LabelNoise",
    "Points",
    "Skeleton",
    "Task",
    "View",
    "Workspace",
    "adapt",
    "audit",
    "carried",
    "changes",
    "count",
    "decisions",
    "describe",
    "export",
    "inject",
    "overview",
    "study",
    "train",
    "write_back",
    "write_counts",
    "write_findings",
    "write_report",
]
