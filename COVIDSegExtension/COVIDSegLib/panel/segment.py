"""The first screen: volume, model, Segment and the result."""

from COVIDSegLogic.catalog import model_folders
from COVIDSegLogic.measurements import COLUMN_NAMES, cautions, table_rows

from ..scene.drafts import is_probabilities
from ..scene.segmenting import warm_up
from ..scene.worker import use_python
from .requirements import ensure_requirements, in_words, missing_requirements
from .section import Section, show_table, show_text

_DEVICES = {"Automatic": "auto", "CPU": "cpu", "CUDA (NVIDIA GPU)": "cuda", "MPS (Apple GPU)": "mps"}
_ERROR_STYLE = "color: #d9372b"


class SegmentSection(Section):
    def connect(self) -> None:
        ui = self.ui
        self._models: list[str] = []
        self._shown_volume = None
        self._first_use = ""
        ui.deviceSelector.addItems(list(_DEVICES))
        self.remember(ui.pythonEdit, "Python")
        use_python(ui.pythonEdit.text)
        for selector in (ui.volumeSelector, ui.segmentationSelector):
            selector.setMRMLScene(self.session.scene)
        self.on(ui.segmentationSelector, "nodeActivated(vtkMRMLNode*)", self._choose_segmentation)
        self.on(ui.modelSelector, "activated(int)", self._choose_model)
        self.on(ui.pythonEdit, "editingFinished()", self._choose_python)
        self.on(ui.deviceSelector, "currentIndexChanged(int)", self._choose_device)
        self.on_click(ui.segmentButton, self._segment)
        self.on_click(ui.cancelButton, self.session.cancel)

    def enter(self) -> None:
        if not (missing := missing_requirements()):
            warm_up(self.session.model)
        self._first_use = f"The first Segment will ask to install {in_words(missing)}." if missing else ""
        self.session.version += 1

    def tick(self) -> None:
        self._follow_volume()
        if job := self.session.job:
            self.ui.progressBar.value = round(100 * job.share)
            if not self.session.message:
                show_text(self.ui.statusLabel, f"{job.stage}…")

    def refresh(self) -> None:
        ui, session = self.ui, self.session
        self._list_models()
        ui.segmentationSelector.setCurrentNode(session.case.node if session.case else None)
        self.block(ui.segmentButton, self.busy or ("" if session.volume else "Load a chest CT first."))
        ui.cancelButton.visible = ui.progressBar.visible = bool(session.job)
        hints = ["" if session.volume or session.job else "Load a chest CT to begin.", self._first_use]
        show_text(ui.statusLabel, session.message or " ".join(hints).strip())
        ui.statusLabel.styleSheet = _ERROR_STYLE if session.failed else ""
        figures = session.figures
        show_table(ui.volumeTable, ["", *COLUMN_NAMES], table_rows(figures) if figures else [], numbers=(1, 2, 3))
        show_text(ui.cautionLabel, "\n".join(cautions(figures)) if figures else "")

    def _follow_volume(self) -> None:
        """Polled, not signalled: a volume that is being loaded is chosen before it has voxels."""
        selector, session = self.ui.volumeSelector, self.session
        chosen = selector.currentNode()
        if (session.volume and session.volume is not self._shown_volume) or (chosen and is_probabilities(chosen)):
            selector.setCurrentNode(session.volume)
        else:
            self._shown_volume = chosen if chosen and chosen.GetImageData() else None
            session.select_volume(self._shown_volume)
        self._shown_volume = session.volume

    def _list_models(self) -> None:
        if (models := list(model_folders())) != self._models:
            self._models = models
            self.ui.modelSelector.clear()
            self.ui.modelSelector.addItems(models)
        if self.session.model not in models:
            self.session.model = models[0]
        self.ui.modelSelector.currentIndex = models.index(self.session.model)

    def _choose_model(self) -> None:
        self.session.model = self.ui.modelSelector.currentText

    def _choose_python(self) -> None:
        use_python(self.ui.pythonEdit.text)
        self.enter()

    def _choose_device(self) -> None:
        self.session.device = _DEVICES[self.ui.deviceSelector.currentText]

    def _choose_segmentation(self) -> None:
        self.session.select_segmentation(self.ui.segmentationSelector.currentNode())

    def _segment(self) -> None:
        self._follow_volume()
        ensure_requirements()
        self._first_use = ""
        self.session.segment()
