"""A worklist's case in the scene, saved as the reader goes."""

import dataclasses
import secrets
import time
from pathlib import Path

from COVIDSegLogic.editing.settling import TwoReads
from COVIDSegLogic.editing.sign_off import is_same_person
from COVIDSegLogic.io.claims import Claim
from COVIDSegLogic.io.layout import DRAFT_FILE, SEGMENTATION_FILE
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.masks.labels import Source
from COVIDSegLogic.support.atomic import new_folder
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.support.locations import user_folder
from COVIDSegLogic.workflows.double_read import Assignment, Role, begin_read
from COVIDSegLogic.workflows.reading import CountedDraft, OpenedCase, SavedAsideError

from ..scene.case import case_of, in_scene
from ..scene.display import show_in_lung_window
from ..scene.files import read_segmentation, write_segmentation
from ..scene.labelmaps import discard_voxels
from ..scene.origins import note_origin
from ..scene.volumes import fill_volume
from .saving import Saving
from .segmenting import new_segmentation
from .session import Session

_IDLE_SECONDS = 5
_MOST_UNSAVED_SECONDS = 40


class OpenCase:
    def __init__(
        self, session: Session, index: int, claim: Claim, opened: OpenedCase, scan_path: Path, assignment: Assignment
    ) -> None:
        """Adds its nodes to the scene."""
        self.index, self.claim, self.assignment, self.reader = index, claim, assignment, session.reader
        self._session, scene = session, session.scene
        # A read has no folder of its own until it is first saved.
        self._result = ResultFolder(assignment.folder if assignment.folder.exists() else opened.folder)
        draft = opened.draft if self._result.path == opened.folder else self._result.draft(opened.scan.grid)
        # Slicer names files after nodes, so the patient's ID stays out of this.
        self.volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"Worklist scan {index + 1}")
        self.case = case_of(new_segmentation(self.volume))
        try:
            show_in_lung_window(self.volume)
            fill_volume(self.volume, opened.scan)
            self._load(draft, opened.counted if draft is opened.draft else None)
        except COVIDSegError:
            self._remove_nodes()
            raise
        note_origin(self.volume, opened.acquisition, scan_path)
        self._saved_draft = draft.source if draft else None
        self._saved_mark = self._mark()
        self._unsaved_since: float | None = None
        self._saving: tuple[Saving, tuple[int, ...], Source | None] | None = None

    @property
    def is_unsaved(self) -> bool:
        return in_scene(self.case.node) and self._mark() != self._saved_mark

    @property
    def is_saving(self) -> bool:
        return self._saving is not None

    def is_for(self, reader: str) -> bool:
        """In a double read, what one reader was given is not for the next one at this screen."""
        return self.assignment.role == Role.ORDINARY or is_same_person(reader, self.reader)

    def is_due_for_saving(self) -> bool:
        now = time.monotonic()
        if self.is_saving or not self.is_unsaved:
            self._unsaved_since = None
            return False
        self._unsaved_since = self._unsaved_since or now
        quiet = now - max(self._session.edited_at or 0, self._unsaved_since)
        if is_due := quiet > _IDLE_SECONDS or now - self._unsaved_since > _MOST_UNSAVED_SECONDS:
            self._unsaved_since = now
        return is_due

    def start_saving(self) -> None:
        case = self.case
        if not case.sync().kinds_in(Layer.LESION):
            raise COVIDSegError("This case has no lesion segment left, so it was not saved. Undo, or click Segment.")
        draft = revision.draft if (revision := case.revision) else None
        new_draft = draft if draft and draft.source != self._saved_draft else None
        saving = Saving(case, self._session.reader, new_draft, self._own_result)
        self._saving = saving, self._mark(), draft.source if draft else None

    def has_just_saved(self, *, wait: bool = False) -> bool:
        """True once for each save. If it failed, this raises instead."""
        if not self._saving or not (wait or self._saving[0].has_ended()):
            return False
        (saving, mark, draft), self._saving = self._saving, None
        try:
            saving.finish()
        except SavedAsideError:
            self._saved_mark = mark
            raise
        self._saved_mark, self._saved_draft = mark, draft
        return True

    def rescue(self) -> Path:
        """For a case that is leaving the scene and could not be saved in its place."""
        with new_folder(folder := user_folder() / "rescued" / secrets.token_hex(4)) as staging:
            write_segmentation(self.case.node, staging / SEGMENTATION_FILE)
        return folder

    def remove(self) -> None:
        self.claim.release()
        if self._session.volume is self.volume:
            self._session.select_volume(None)
        self._remove_nodes()

    def _load(self, draft: Draft | None, counted: CountedDraft | None) -> None:
        case, result = self.case, self._result
        review, is_untouched = result.review(), not result.holds_readers_work()
        if draft and counted and is_untouched and result.is_ours(DRAFT_FILE):
            # Drawing it again takes a fraction of the time that Slicer needs to read it.
            case.attach(self.volume)
            case.begin_with(draft, counted.tally, counted.review)
        else:
            read_segmentation(case.node, result.segmentation)
            case.attach(self.volume)
            if draft:
                case.drafts.add(draft)
            labels = case.sync()
            case.review = review if review.steps else review.drafted(labels, case.measure(labels).lesion_cm3)
            case.segments.outline_lungs()
            case.segments.show_lobes(False)
        if self.assignment.is_blinded:
            case.review = dataclasses.replace(case.review, blinded_reader=review.blinded_reader or self.reader)
        if reads := self.assignment.reads:
            case.two_reads = TwoReads(*(ResultFolder(read.folder).labels(case.grid) for read in reads))
            if is_untouched:
                case.change(case.two_reads.agreed)

    def _own_result(self) -> ResultFolder:
        if self._result.path != self.assignment.folder:
            self._result = begin_read(self._result.path, self.assignment.folder)
        return self._result

    def _remove_nodes(self) -> None:
        for node in filter(None, (self.case.drafts.node, self.case.node, self.volume)):
            self._session.scene.RemoveNode(node)
        discard_voxels(self.case.node)

    def _mark(self) -> tuple[int, ...]:
        """Changes with any segment's voxels, name or colour, and with the sign-off record."""
        parts = [part for found in self.case.segments.all() for part in (found.segment, found.image) if part]
        return (hash(self.case.review_text), *(part.GetMTime() for part in parts))
