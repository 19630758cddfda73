"""Lesions, regions, follow-up, export and sending."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import slicer.util

from COVIDSegLogic.findings.details import LESION_COLUMNS, REGION_COLUMNS, Details, lesion_rows, region_rows
from COVIDSegLogic.findings.follow_up import FollowUp
from COVIDSegLogic.findings.follow_up_text import CHANGE_COLUMNS, change_in_words, change_rows
from COVIDSegLogic.findings.measurements import severity_in_words
from COVIDSegLogic.findings.regions import DEFINITIONS
from COVIDSegLogic.io.dicom.pacs import OUR_TITLE, Pacs
from COVIDSegLogic.io.layout import ASKABLE_OUTPUTS

from ..scene.origins import dicom_paths
from ..session.reporting import comparing_job, details_job, export_job, follow_up_job, go_to, measured_with, sending_job
from .requirements import ensure_requirements
from .section import Section, choose_folder, show_table, show_text
from .settings import remember

_MOST_LESIONS = 200


class FindingsSection(Section):
    def connect(self) -> None:
        ui = self.ui
        self._answers: dict[str, Any] = {}
        self._measurements: Any = None
        self._listed: Any = None
        """The figures beside the listed regions, which may rest on another tool's lobes."""
        self._drawn = False
        self._output_boxes = {output: getattr(ui, f"{output}Box") for output in ASKABLE_OUTPUTS}
        for name, box in self._output_boxes.items():
            remember(box, f"Export/{name}", "checked", "toggled(bool)")
        remember(ui.pacsEdit, "PACS/Address")
        remember(ui.callingTitleEdit, "PACS/CallingTitle")
        self._compared_with = Path()
        ui.lobesSelector.setMRMLScene(self.session.scene)
        ui.regionTable.toolTip = DEFINITIONS
        self.on_click(ui.detailsButton, self._list)
        self.on_click(ui.compareButton, self._compare)
        self.on_click(ui.exportResultButton, self._export)
        self.on_click(ui.followUpButton, self._report_follow_up)
        self.on_click(ui.sendButton, self._send)
        self.on(ui.pacsEdit, "textChanged(QString)", lambda: None)  # Only to refresh the Send button.
        self.on(ui.lesionTable, "cellClicked(int,int)", self._go_to_lesion)

    def refresh(self) -> None:
        ui, session = self.ui, self.session
        for button in (ui.detailsButton, ui.compareButton, ui.exportResultButton):
            self.block(button, self.busy or self.no_case)
        is_dicom = session.volume and dicom_paths(session.volume)
        no_dicom = "" if is_dicom else "This scan did not come from the DICOM database or a DICOM worklist."
        self.block(ui.dicomBox, no_dicom)
        no_pacs = "" if ui.pacsEdit.text.strip() else "Enter the address of a PACS."
        self.block(ui.sendButton, self.busy or self.no_case or no_dicom or no_pacs)
        if session.measurements != self._measurements:
            # They were of the mask as it was before.
            self._answers, self._measurements, self._drawn = {}, session.measurements, False
        if not self._drawn:
            self._draw(self._answers.get("details"), self._answers.get("change"))
        not_compared = "" if "change" in self._answers else "Compare with an earlier result first."
        self.block(ui.followUpButton, self.busy or self.no_case or not_compared)

    def _draw(self, details: Details | None, change: FollowUp | None) -> None:
        ui, self._drawn = self.ui, True
        show_table(
            ui.regionTable, REGION_COLUMNS, region_rows(details, self._listed) if details else [], numbers=(1, 2)
        )
        show_table(
            ui.lesionTable, LESION_COLUMNS, lesion_rows(details)[:_MOST_LESIONS] if details else [], numbers=(0, 1)
        )
        show_text(ui.severityLabel, severity_in_words(self._listed) if details else "")
        show_table(ui.changeTable, CHANGE_COLUMNS, change_rows(change) if change else [], numbers=(1, 2, 3, 4))
        show_text(ui.changeLabel, "\n".join([*change_in_words(change), *change.cautions]) if change else "")

    def _keeping(self, name: str) -> Callable[[Any], str]:
        asked_of = self.session.measurements

        def keep(answer: Any) -> str:
            if self.session.measurements != asked_of:
                return "The mask changed meanwhile. Ask again."
            self._answers[name], self._drawn = answer, False
            return ""

        return keep

    def _list(self) -> None:
        ensure_requirements()
        self._listed = measured_with(self.session, self.ui.lobesSelector.currentNode())
        self.session.start(details_job(self.session, self._listed), self._keeping("details"))

    def _compare(self) -> None:
        if folder := choose_folder("Choose the earlier result's folder"):
            ensure_requirements()
            self._compared_with, self._drawn = Path(folder), False
            self._answers.pop("change", None)
            self.session.start(comparing_job(self.session, Path(folder)), self._keeping("change"))

    def _report_follow_up(self) -> None:
        if parent := choose_folder("Choose where to write the follow-up"):
            job, folder = follow_up_job(self.session, self._compared_with, Path(parent))
            keep = self._keeping("change")
            self.session.start(job, lambda change: f"The follow-up report is in {folder}. {keep(change)}".strip())

    def _send(self) -> None:
        ui, session = self.ui, self.session
        pacs = Pacs.at(ui.pacsEdit.text, ui.callingTitleEdit.text.strip() or OUR_TITLE)
        ensure_requirements()
        session.catch_up()
        unapproved = not session.review.approval
        if unapproved and not slicer.util.confirmOkCancelDisplay(
            "This case is not approved. Send it to the PACS anyway?"
        ):
            session.say("Nothing was sent.")
            return
        job = sending_job(session, pacs, ui.lobesSelector.currentNode(), unapproved=unapproved)
        session.start(job, lambda deliveries: " ".join([f"Sent to {pacs}.", *map(str, deliveries)]))

    def _export(self) -> None:
        if parent := choose_folder("Choose where to export"):
            ensure_requirements()
            asked = [output for output, box in self._output_boxes.items() if box.checked and box.enabled]
            job, folder = export_job(self.session, Path(parent), asked, self.ui.lobesSelector.currentNode())
            self.session.start(job, lambda notices: " ".join([f"Exported to {folder}.", *notices]))

    def _go_to_lesion(self) -> None:
        go_to(self.session, self._answers["details"].lesions[self.ui.lesionTable.currentRow()].lps_mm)
