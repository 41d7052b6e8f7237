"""The strip under the image: what the finding on screen is and why, or what there is to do where there is none."""

from PySide6.QtCore import QEvent, Qt
from PySide6.QtWidgets import QFrame, QLineEdit, QSizePolicy

from annotator.gui import marks
from annotator.gui.overlays import Overlays
from annotator.gui.reviewing import Reviewing
from annotator.gui.stage import Stage
from annotator.gui.widgets import KeyButton, column, counted, label, percent, plain_tip, row
from annotator.labels.findings import Kind
from annotator.workflows.queue import Entry


class FindingBar(QFrame):
    def __init__(self, stage: Stage, reviewing: Reviewing, overlays: Overlays) -> None:
        super().__init__()
        self._stage, self._session, self._reviewing, self._overlays = stage, stage.session, reviewing, overlays
        self._shown: tuple | None = None
        self._noted: Entry | None = None
        self.setProperty("role", "strip")
        self._icon, self.title, self.reason = label(), label(role="heading"), label(role="muted", wrap=True)
        self._icon.setFixedSize(20, 20)
        self.reason.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.note = QLineEdit(placeholderText="Why are you unsure? Enter sets it aside, Esc goes back.")
        self.note.returnPressed.connect(self._keep_note)
        self.note.hide()
        self.accept = KeyButton("Accept", "A", reviewing.accept, "primary")
        self.accept.setMinimumWidth(self.fontMetrics().horizontalAdvance("Add a point") + 62)
        self.reject = KeyButton("Reject", "X", reviewing.reject)
        self.unsure = KeyButton("Unsure", "U", self.ask_note)
        self.skip = KeyButton("Skip", "S", reviewing.skip)
        self.propose = KeyButton("Propose points", "P", overlays.propose, "primary")
        for each, tip in ((self.accept, "Accept: make this fix"), (self.reject, "The label is right as it is")):
            each.setToolTip(tip)
        for text in (self.title, self.reason):  # long words must not widen the window
            text.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
        top = row(self._icon, self.title, self.propose, self.accept, self.reject, self.unsure, self.skip)
        top.setStretch(1, 1)
        top.addStrut(self.accept.sizeHint().height())
        layout = column(top, self.reason, self.note, gap=3)
        layout.setStretch(1, 1)
        layout.setStretch(2, 1)
        layout.setContentsMargins(12, 8, 12, 5)
        self.setLayout(layout)
        # One height for every message, so that the image never jumps.
        self.setFixedHeight(self.accept.sizeHint().height() + 2 * self.fontMetrics().lineSpacing() + 20)
        for signal in (reviewing.moved, overlays.changed):
            signal.connect(self.refresh)

    def ask_note(self) -> None:
        self._noted = self._reviewing.entry
        if self._noted and self._reviewing.stands:
            self.note.setText(self._noted.note)
            self.reason.hide()
            self.note.show()
            self.note.setFocus()

    def drop_note(self) -> None:
        self._noted = None
        if not self.note.isHidden():
            self._stage.view.setFocus()
            self.note.hide()
            self.reason.show()

    def refresh(self) -> None:
        entry, stands = self._reviewing.entry, self._reviewing.stands
        if self._noted and (entry is None or entry.key != self._noted.key):
            self.drop_note()
        title, reason = self._about_finding(entry, stands) if entry else self._about_image()
        kind = entry.finding.kind if entry else None
        bare = entry is None and self._is_bare()
        onward = entry is not None or len(self._session.queue) > 0
        shown = (title, reason, kind, stands, bare, onward)
        if shown == self._shown:
            return
        self._shown = shown
        self.title.setText(title)
        self.reason.setText(reason)
        self.reason.setToolTip(plain_tip(reason))
        self._icon.setVisible(kind is not None)
        if kind:
            self._icon.setPixmap(marks.kind_icon(kind).pixmap(self._icon.size(), self.devicePixelRatioF()))
            self.accept.setText(marks.FIX_NAMES[kind])
        for each in (self.accept, self.reject, self.unsure):
            each.setVisible(stands)
            each.setEnabled(not self._session.workspace.read_only)
        self.skip.setText("Skip" if stands else "Next finding")
        self.skip.setVisible(onward)
        self.propose.setText("Propose points" if self._overlays.proposals is None else "Keep them")
        self.propose.setVisible(bare)

    def changeEvent(self, event: QEvent) -> None:
        if event.type() == QEvent.Type.PaletteChange and self._shown:
            self._shown = None
            self.refresh()

    def _keep_note(self) -> None:
        note = self.note.text().strip()
        self.drop_note()
        self._reviewing.set_aside(note)

    def _is_bare(self) -> bool:
        view = self._stage.view
        return view.picture is not None and not len(view.scene.points) and not self._stage.trouble

    def _about_finding(self, entry: Entry, stands: bool) -> tuple[str, str]:
        finding = entry.finding
        name = " ".join(filter(None, (marks.KIND_NAMES[finding.kind], finding.label)))
        if not stands:
            verdict = self._reviewing.verdicts.get(entry.key, "Settled")
            return f"{name}: {verdict.lower()}", "There is nothing left to decide here. Undo takes the last step back."
        reason = finding.reason[:1].upper() + finding.reason[1:].rstrip(".") + "."
        if entry.note:
            reason = f"Note: {entry.note} — {reason}"
        if self._reviewing.nudged:
            reason = "Accept puts the point where you have nudged it. Esc goes back to the model's place."
        elif finding.kind is Kind.MISMATCH and (finding.transform or finding.replacement):
            reason += " The yellow points show the fix."
        return f"{name}, {percent(entry.confidence)} sure", reason

    def _about_image(self) -> tuple[str, str]:
        name, workspace, proposals = self._session.image, self._session.workspace, self._overlays.proposals
        if name is None or self._stage.view.picture is None:
            return name or "", ""
        if self._is_bare():
            if proposals is not None:
                found = f"The model proposes {counted(len(proposals), 'point')}"
                return found, "Keep them and correct what is wrong, or press Esc to drop them."
            hint = "The model is looking…" if self._overlays.proposing else "Click to add one, or let the model start."
            return "This image has no points", hint
        if workspace.is_done(name):
            return "This image is marked done", "It has no open findings, and training trusts its points."
        hint = "Click to add a point, drag one to move it, right-click to delete it. Drag the picture to pan."
        queue = self._session.queue
        if workspace.queue.retrain_first:
            return "No findings until the model is retrained", hint
        if self._reviewing.all_skipped:
            return "That was the last finding", f"Press S to go round the {len(queue):,} that you skipped."
        if self._reviewing.waiting or (self._session.auditing and not len(queue)):
            return "Looking for mistakes…", hint
        if here := int((queue.images == workspace.index(name)).sum()):
            return f"{counted(here, 'open finding')} in this image", hint
        if len(queue):
            return "No open findings in this image", hint
        return "The queue is empty", hint
