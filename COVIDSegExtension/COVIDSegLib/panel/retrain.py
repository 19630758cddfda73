"""Add cases to a training set, train, compare, and move models in and out."""

from typing import Any

from COVIDSegLogic.model.catalogue import export_model, import_model
from COVIDSegLogic.model.networks import ARCHITECTURE_NAMES
from COVIDSegLogic.worker.answers import Retrained

from ..session.retraining import add_to_training_set, comparison_rows, training_job
from .loss_plot import draw_losses
from .requirements import ensure_requirements
from .section import Section, choose_folder, show_table, show_text
from .settings import remember


class RetrainSection(Section):
    def connect(self) -> None:
        ui = self.ui
        self._comparison: dict[str, Any] | None = None
        self._losses: list[Any] = []
        self._volume = None
        remember(ui.datasetEdit, "TrainingSet")
        remember(ui.minutesBox, "TrainingMinutes", "value", "valueChanged(double)")
        ui.startSelector.addItems(["The chosen model", *(f"A new {name}" for name in ARCHITECTURE_NAMES)])
        ui.lossPlot.visible = False
        self.on(ui.datasetEdit, "textChanged(QString)", lambda: None)
        self.on_click(ui.datasetBrowseButton, self._browse)
        self.on_click(ui.addCaseButton, self._add_case)
        self.on_click(ui.retrainButton, self._retrain)
        self.on_click(ui.importButton, self._import)
        self.on_click(ui.exportButton, self._export)

    def tick(self) -> None:
        job = self.session.job
        if job and (losses := job.details.get("losses")) and losses != self._losses:
            self._losses = losses
            draw_losses(self.ui.lossPlot, losses)

    def refresh(self) -> None:
        ui, comparison = self.ui, self._comparison
        if self.session.volume is not self._volume:
            self._volume = self.session.volume
            ui.patientEdit.clear()
        no_folder = "" if ui.datasetEdit.text.strip() else "Choose a folder for the training set."
        self.block(ui.addCaseButton, self.busy or self.no_case or no_folder)
        self.block(ui.retrainButton, self.busy or no_folder)
        show_table(
            ui.comparisonTable, ["", "Old", "New"], comparison_rows(comparison) if comparison else [], numbers=(1, 2)
        )
        show_text(ui.verdictLabel, comparison["verdict"] if comparison else "")

    def _browse(self) -> None:
        self.ui.datasetEdit.text = choose_folder("Choose the training set's folder") or self.ui.datasetEdit.text

    def _add_case(self) -> None:
        ensure_requirements()
        add_to_training_set(self.session, self.ui.datasetEdit.text, self.ui.patientEdit.text)

    def _retrain(self) -> None:
        ui = self.ui
        ensure_requirements()
        architecture = (None, *ARCHITECTURE_NAMES)[ui.startSelector.currentIndex]
        settings = (ui.datasetEdit.text, ui.modelNameEdit.text, ui.minutesBox.value, architecture, ui.draftsBox.checked)
        self._comparison = None
        self.session.start(training_job(self.session, *settings), self._trained)

    def _trained(self, answer: Retrained) -> str:
        self._comparison = answer.comparison
        return " ".join([f"The model {answer.name} has joined the list.", *answer.notices])

    def _import(self) -> None:
        if folder := choose_folder("Choose a model's folder"):
            self.session.say(f"The model {import_model(folder)} has joined the list.")

    def _export(self) -> None:
        if folder := choose_folder("Choose where to put the model"):
            self.session.say(f"Exported to {export_model(self.session.model, folder)}.")
