"""The data set at a glance: how far the review has come, and where the labels and the model disagree."""

from concurrent.futures import Future

import numpy as np
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QWidget

from annotator.gui.panels.charts import CountChart, GammaChart, KindTable
from annotator.gui.panels.panel import Panel, card, shared
from annotator.gui.panels.worker import Worker
from annotator.gui.session import Session
from annotator.gui.widgets import STRETCH, column, counted, label, row
from annotator.labels.edits import Verdict
from annotator.workflows.gamma_fit import fit_gamma
from annotator.workflows.overview import all_gamma, overview


class Figure(QWidget):
    """One large number under a title, with a bar where it is a part of a whole."""

    def __init__(self, title: str, tip: str) -> None:
        super().__init__()
        self.value, self.detail, self.bar = label(role="figure"), label(role="muted"), QProgressBar()
        self.setLayout(column(card(label(title, "muted"), self.value, self.detail, STRETCH, self.bar, gap=3)))
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)
        self.setToolTip(tip)

    def set(self, value: str, detail: str, share: float | None = None) -> None:
        self.value.setText(value)
        self.detail.setText(detail)
        self.bar.setVisible(share is not None)
        self.bar.setValue(round(100 * (share or 0)))


class Overview(Panel):
    def __init__(self, session: Session) -> None:
        super().__init__(session)
        self.points = Figure("Labelled points", "The points as they stand after review")
        self.audited = Figure("Images audited", "The images that the active model has looked through")
        self.left = Figure(
            "Mistakes left",
            "The sum of the open findings' confidences, and an allowance for mistakes too faint to find",
        )
        self.fixed = Figure("Mistakes fixed", "Accepted findings. The bar is their share of those fixed and those left")
        self.done = Figure("Images done", "The images that have been marked done")
        self.counts, self.gamma, self.kinds = CountChart(), GammaChart(), KindTable()
        self.counts.picked.connect(session.show_image)
        self.fit = label(role="muted")
        counts = card(
            row(
                label("Labelled against predicted", "heading"), STRETCH, label("Click a dot to open its image", "muted")
            ),
            self.counts,
        )
        gamma = card(row(label("Histogram of γ", "heading"), STRETCH, self.fit), self.gamma)
        kinds = card(label("Findings by kind", "heading"), self.kinds)
        charts = row(counts, shared(column(gamma, kinds, gap=10), 1, 0), gap=10)
        figures = row(self.points, self.audited, self.left, self.fixed, self.done, gap=10)
        page = column(shared(figures, 1, 1, 1, 1, 1), shared(charts, 1, 1), margin=10, gap=10)
        self.setLayout(shared(page, 0, 1))
        self._worker = Worker(self)

    def refresh(self) -> None:
        figures = overview(self.workspace)
        images, points = len(figures.points), figures.points.clip(0)
        audited, done = int(figures.audited.sum()), int(figures.done.sum())
        accepted, rejected, unsure = (figures.decided.get(verdict, 0) for verdict in Verdict)
        estimated = audited > 0 and not self.workspace.queue.retrain_first
        left = figures.total_left if estimated else 0.0

        self.points.set(f"{points.sum():,}", f"in {counted(int((figures.points >= 0).sum()), 'image')}")
        self.audited.set(f"{audited:,}", f"of {images:,}", audited / max(images, 1))
        if estimated:
            rate = left / max(points[figures.audited].sum(), 1)
            self.left.set(f"about {left:,.0f}", f"{rate:.1%} of the audited points")
        else:
            self.left.set("–", "retrain first (Ctrl+R)" if audited else "known after the audit")
        share = accepted / max(accepted + left, 1) if estimated else None
        self.fixed.set(f"{accepted:,}", f"{rejected:,} rejected, {unsure:,} unsure", share)
        self.done.set(f"{done:,}", f"{int(np.sum(figures.edited)):,} edited", done / max(images, 1))
        self.counts.show_counts(self.workspace.names, figures.points, figures.predicted)
        self.kinds.show_kinds(figures.by_kind if estimated else {}, figures.left_by_kind if estimated else {})
        self.gamma.follow_theme()
        self._worker.forget()
        # Off this thread, since the median of two million values takes tens of milliseconds.
        self._worker.run(lambda: fit_gamma(all_gamma(self.workspace)), self._show_fit)

    def _show_fit(self, job: Future) -> None:
        fit = job.result()
        self.gamma.show_fit(fit)
        self.fit.setText(f"Laplace fit: centre {fit.centre:.2f}, scale {fit.scale:.2f}" if fit else "")
