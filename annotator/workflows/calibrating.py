"""What the scores and the decisions so far say about the data set as a whole."""

import numpy as np

from annotator.audit.task import TRAITS
from annotator.labels.findings import Calibration
from annotator.project.finding_table import KINDS, State
from annotator.workflows.workspace import Workspace


def recalibrate(workspace: Workspace) -> None:
    """Refresh the confidences and the "retrain first" state, if anything has changed that they depend on."""
    with workspace.lock:
        queue = workspace.queue
        model, changes = queue.model, queue.changes
        if queue.calibrated == changes:
            return
        findings = queue.ranking.in_state(State.OPEN, State.UNSURE)
        audits = list(queue.audits.values())
        judged = workspace.log.judged(model)
    if not audits:
        queue.conclude(Calibration(), False, model, changes)
        return

    from annotator.audit.calibration import REFERENCE_RATES, calibrate
    from annotator.audit.familiarity import knows_objects

    scores, decided = {}, {}
    for code, kind in enumerate(KINDS):
        own = [one for one in judged if one.kind == kind and not one.bulk]
        # Nobody looked at those accepted in bulk, so they tell of the rate of mistakes just as they did while open.
        unseen = [one.score for one in judged if one.bulk and one.kind == kind]
        scores[kind] = np.append(findings["score"][findings["kind"] == code], unseen)
        decided[kind] = (np.array([one.score for one in own], float), np.array([one.accepted for one in own], bool))
    references = TRAITS[workspace.task].rates or REFERENCE_RATES
    calibration = calibrate(scores, sum(audit.points for audit in audits), decided, references)
    queue.conclude(calibration, not knows_objects([audit.agreement for audit in audits]), model, changes)
