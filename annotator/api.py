"""The Python interface: what the commands do, and reviewing. torch is imported only when a network runs."""

from annotator.errors import CancelledError, InputError
from annotator.labels.findings import Finding, Kind, LabelNoise
from annotator.labels.points import Points
from annotator.labels.skeleton import Skeleton
from annotator.labels.task import Task
from annotator.workflows.adapting import adapt
from annotator.workflows.auditing import audit, write_findings
from annotator.workflows.carrying import carried
from annotator.workflows.counting import Count, count, write_counts
from annotator.workflows.describing import Description, describe
from annotator.workflows.exporting import export, write_back
from annotator.workflows.history import changes, decisions
from annotator.workflows.injecting import inject
from annotator.workflows.overview import Overview, overview
from annotator.workflows.progress import Progress
from annotator.workflows.ranking import Entry, Filter, View
from annotator.workflows.report import write_report
from annotator.workflows.study.studying import Design, study
from annotator.workflows.training import Trained, train
from annotator.workflows.workspace import Workspace

__all__ = [
    "CancelledError",
    "Count",
    "Description",
    "Design",
    "Entry",
    "Filter",
    "Finding",
    "InputError",
    "Kind",
    "LabelNoise",
    "Overview",
    "Points",
    "Progress",
    "Skeleton",
    "Task",
    "Trained",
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
