"""A worklist's case in the scene, saved as the reader goes."""

import secrets
import time
from functools import partial
from pathlib import Path
from typing import Any

from COVIDSegLogic.io.layout import SEGMENTATION_FILE
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.support.atomic import new_folder
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.support.locations import user_folder
from COVIDSegLogic.workflows.reading import OpenedCase, SavedAsideError, save_case

from ..scene.case import case_of, in_scene
from ..scene.display import show_volume
from ..scene.files import read_segmentation, write_segmentation
from ..scene.origins import note_origin
from ..scene.volumes import fill_volume
from .segmenting import new_segmentation
from .session import Session

_IDLE_SECONDS = 5
_MOST_UNSAVED_SECONDS = 40


class OpenCase:
    def __init__(self, session: Session, index: int, claim: Any, opened: OpenedCase, scan_path: Path) -> None:
        """Adds its nodes to the scene and shows the scan."""
        self.index, self.claim = index, claim
        self._session, self._result = session, ResultFolder(opened.folder)
        review, scene = self._result.review(), session.scene
        self.volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"Worklist scan {index + 1}")
        node = new_segmentation(self.volume)
        try:
            read_segmentation(node, self._result.segmentation)
        except COVIDSegError:
            scene.RemoveNode(node)
            scene.RemoveNode(self.volume)
            raise
        fill_volume(self.volume, opened.scan)
        show_volume(self.volume)
        note_origin(self.volume, opened.acquisition, scan_path)
        self.case = case = case_of(node)
        case.attach(self.volume)
        if opened.draft:
            case.drafts.add(opened.draft)
        labels = case.sync()
        case.review = review if review.steps else review.drafted(labels, case.measure(labels).lesion_cm3)
        case.segments.outline_lungs()
        case.segments.show_lobes(False)
        self._saved_draft = opened.draft.source if opened.draft else None
        self._saved_mark = self._mark()
        self._unsaved_since: float | None = None

    @property
    def is_unsaved(self) -> bool:
        return in_scene(self.case.node) and self._mark() != self._saved_mark

    def is_due_for_saving(self) -> bool:
        now = time.monotonic()
        if not self.is_unsaved:
            self._unsaved_since = None
            return False
        self._unsaved_since = self._unsaved_since or now
        quiet = now - max(self._session.edited_at or 0, self._unsaved_since)
        if is_due := quiet > _IDLE_SECONDS or now - self._unsaved_since > _MOST_UNSAVED_SECONDS:
            self._unsaved_since = now
        return is_due

    def save(self) -> None:
        case = self.case
        labels = case.sync()
        if not labels.kinds_in(Layer.LESION):
            raise COVIDSegError("This case has no lesion segment left, so it was not saved. Undo, or click Segment.")
        measurements = case.measure(labels)
        review = case.review.as_of(labels, measurements.lesion_cm3, self._session.reader)
        draft = revision.draft if (revision := case.revision) else None
        new_draft = draft if draft and draft.source != self._saved_draft else None
        try:
            save_case(self._result, partial(write_segmentation, case.node), labels, measurements, review, new_draft)
        except SavedAsideError:
            self._saved_mark = self._mark()
            raise
        self._saved_mark, self._saved_draft = self._mark(), draft.source if draft else None

    def rescue(self) -> Path:
        """For a case that is leaving the scene and could not be saved in its place."""
        with new_folder(folder := user_folder() / "rescued" / secrets.token_hex(4)) as staging:
            write_segmentation(self.case.node, staging / SEGMENTATION_FILE)
        return folder

    def remove(self) -> None:
        self.claim.release()
        if self._session.volume is self.volume:
            self._session.select_volume(None)
        for node in filter(None, (self.case.drafts.node, self.case.node, self.volume)):
            self._session.scene.RemoveNode(node)

    def _mark(self) -> tuple[int, ...]:
        """Changes with any segment's voxels, name or colour, and with the sign-off record."""
        parts = [part for found in self.case.segments.all() for part in (found.segment, found.image) if part]
        return (hash(self.case.review_text), *(part.GetMTime() for part in parts))
