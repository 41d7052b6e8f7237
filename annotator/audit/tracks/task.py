"""Tracks as a task: one box or point a frame for each target."""

from annotator.audit.tracks.examiner import TrackExaminer as examiner
from annotator.audit.tracks.retraining import retrain

__all__ = ["examiner", "retrain"]
