"""Progress, Cancel and messages, in the part of the panel that neither scrolls nor changes its size."""

from COVIDSegLogic.findings.measurements import cautions

from .section import Section, show_text

_ERROR_STYLE = "color: #d9372b"
_MESSAGE_LINES = 4


class ActivitySection(Section):
    def connect(self) -> None:
        self.on_click(self.ui.cancelButton, self.session.cancel)
        label = self.ui.statusLabel
        label.text = "\n".join("X" * _MESSAGE_LINES)
        self.ui.messageArea.setFixedHeight(label.heightForWidth(100))

    def tick(self) -> None:
        job = self.session.job
        self.ui.progressBar.value = round(100 * job.share) if job else 0
        if job and not self.session.message:
            show_text(self.ui.statusLabel, f"{job.stage}…")

    def refresh(self) -> None:
        ui, session = self.ui, self.session
        self.block(ui.cancelButton, "" if session.job else "Nothing is running.")
        ui.progressBar.textVisible = bool(session.job)
        hints = ["" if session.volume or session.job else "Load a chest CT to begin.", session.hint]
        show_text(ui.statusLabel, session.message or " ".join(hints).strip())
        ui.statusLabel.styleSheet = _ERROR_STYLE if session.failed else ""
        show_text(ui.cautionLabel, "\n".join(cautions(session.measurements)) if session.measurements else "")
        self.tick()
