"""Keypoints as a task: named joints, gathered into poses."""

from annotator.audit.keypoints.examiner import PoseExaminer as examiner
from annotator.audit.keypoints.retraining import retrain

__all__ = ["examiner", "retrain"]
