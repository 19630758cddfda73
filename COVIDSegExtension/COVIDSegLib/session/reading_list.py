"""Work through a worklist in the scene, saving as the reader goes."""

import secrets
import time
from pathlib import Path
from typing import Any

import slicer

from COVIDSegLogic.io.layout import DRAFT_FILE, MEASUREMENTS_FILE, REVIEW_FILE, SEGMENTATION_FILE
from COVIDSegLogic.io.results import write_draft
from COVIDSegLogic.masks.labels import Source
from COVIDSegLogic.model.catalogue import find_model
from COVIDSegLogic.reports.outputs import remove_outputs
from COVIDSegLogic.support.atomic import new_folder, write_json
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.support.locations import user_folder
from COVIDSegLogic.worker.client import Job
from COVIDSegLogic.workflows.worklist import CaseInUseError, Claim, Entry, SavedAsideError, Worklist

from ..scene.case import Case, case_of, in_scene
from ..scene.display import show_case, show_volume
from ..scene.origins import note_origin
from ..scene.volumes import fill_volume
from .segmenting import new_segmentation
from .session import Session
from .worker import shared_worker

_IDLE_SECONDS = 5
_MOST_UNSAVED_SECONDS = 40


class ReadingList:
    def __init__(self, session: Session, folder: Path) -> None:
        self._session = session
        self.entries = Worklist.open(folder).entries
        self.states = [entry.state() for entry in self.entries]
        self.index: int | None = None
        self._open: tuple[Claim, Case, Any] | None = None
        self._saved_draft: Source | None = None
        self._saved_mark: tuple[int, ...] = ()
        self._unsaved_since: float | None = None
        self._ahead: tuple[int, Job] | None = None
        self._opening: tuple[int, Job, Claim] | None = None

    def step(self, direction: int) -> None:
        """Open the next or previous case that nobody else has open."""
        index = (-1 if self.index is None else self.index) + direction
        while 0 <= index < len(self.entries):
            try:
                self.open(index)
            except CaseInUseError:
                self.states[index] = "in use"
                index += direction
            else:
                return
        raise COVIDSegError(f"There is no free case {'after' if direction > 0 else 'before'} this one.")

    def open(self, index: int) -> None:
        if self._open and self._open[0].entry is self.entries[index]:
            self._session.select_volume(self._open[2])
            return
        self.save()
        claim = Claim(self.entries[index])
        try:
            job = self._job("open_case", claim.entry)
            self._session.start(job, lambda answer: self._arrive(claim, answer))
        except COVIDSegError:
            claim.release()
            raise
        self.index, self._opening = index, (index, job, claim)

    def tick(self) -> None:
        if self._ahead and self._ahead[1].finished:
            self._note_state(*self._ahead)
            self._ahead = None
        if self._opening and self._opening[1].finished and self._session.job is not self._opening[1]:
            index, job, claim = self._opening
            self._opening = None
            self._note_state(index, job)
            if not self._open or self._open[0] is not claim:
                claim.release()
        now = time.monotonic()
        if not self._is_unsaved():
            self._unsaved_since = None
            return
        self._unsaved_since = self._unsaved_since or now
        quiet = now - max(self._session.edited_at or 0, self._unsaved_since)
        if quiet > _IDLE_SECONDS or now - self._unsaved_since > _MOST_UNSAVED_SECONDS:
            self._unsaved_since = now
            self.save()

    def save(self) -> None:
        if not (self._open and self._is_unsaved()):
            return
        claim, case, _ = self._open
        labels = case.sync()
        if not labels.kinds_in("lesion"):
            raise COVIDSegError("This case has no lesion segment left, so it was not saved. Undo, or click Segment.")
        figures = case.measure(labels)
        review = case.review.in_view_of(labels, figures["lesion_cm3"], self._session.reader)
        revision = case.revision
        try:
            with claim.saving() as staging:
                _transfer(case.node, staging / SEGMENTATION_FILE, write=True)
                write_json(staging / MEASUREMENTS_FILE, figures)
                write_json(staging / REVIEW_FILE, review.to_record())
                if revision and revision.draft.source != self._saved_draft:
                    write_draft(staging / DRAFT_FILE, revision.draft)
        except SavedAsideError:
            self._saved_mark = _mark(case)
            raise
        remove_outputs(claim.entry.folder)
        self._saved_mark, self._saved_draft = _mark(case), revision.draft.source if revision else None
        self._note_state(self.entries.index(claim.entry))

    def before_removal_of(self, node: Any) -> None:
        """The reader is deleting the case from the scene, or closing the scene if `node` is None."""
        if self._open and (node is None or node is self._open[1].node or node is self._open[2]):
            try:
                self.save()
            except COVIDSegError as error:
                if self._is_unsaved():
                    raise COVIDSegError(f"{error} The mask is kept in {_rescue(self._open[1])}.") from error
                raise
            finally:
                self._open[0].release()
                self._open = None

    def close(self) -> None:
        self.save()
        if self._opening:
            shared_worker().cancel(self._opening[1])
            self._opening[2].release()
        self._leave()

    def _is_unsaved(self) -> bool:
        return bool(self._open and in_scene(self._open[1].node) and _mark(self._open[1]) != self._saved_mark)

    def _job(self, name: str, entry: Entry) -> Job:
        settings = {"model": find_model(self._session.model), "device": self._session.device}
        return Job(name, {"scan": entry.scan, "folder": entry.folder, **settings})

    def _note_state(self, index: int, job: Job | None = None) -> None:
        state = self.entries[index].state()
        self.states[index] = f"failed: {job.error}" if job and job.error and state == "new" else state
        self._session.version += 1

    def _leave(self) -> None:
        if self._open:
            claim, case, volume = self._open
            self._open = None
            claim.release()
            if self._session.volume is volume:
                self._session.select_volume(None)
            for node in filter(None, (case.drafts.node, case.node, volume)):
                self._session.scene.RemoveNode(node)

    def _arrive(self, claim: Claim, answer: dict[str, Any]) -> str:
        # The reader may have painted on while this case was loading.
        self.save()
        entry, scene = claim.entry, self._session.scene
        review = entry.review()
        claim.note_contents()
        volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", f"Worklist scan {self.entries.index(entry) + 1}")
        node = new_segmentation(volume)
        try:
            _transfer(node, entry.folder / SEGMENTATION_FILE, write=False)
        except COVIDSegError:
            scene.RemoveNode(node)
            scene.RemoveNode(volume)
            raise
        fill_volume(volume, answer["scan"])
        # Before the last scan goes, or Slicer would put some volume in its place without fitting the views.
        show_volume(volume)
        self._leave()
        note_origin(volume, answer["acquisition"], entry.scan)
        case = case_of(node)
        case.attach(volume)
        if answer["draft"]:
            case.drafts.add(answer["draft"])
        labels = case.sync()
        case.review = review if review.steps else review.drafted(labels, case.measure(labels)["lesion_cm3"])
        case.segments.outline_lungs()
        show_case(case, set_window=True)
        self._session.select_volume(volume)
        self._session.select_segmentation(node)
        self._open, self._saved_mark = (claim, case, volume), _mark(case)
        self._saved_draft = answer["draft"] and answer["draft"].source
        self._draft_ahead(self.entries.index(entry))
        return " ".join([f"Opened {entry.name}.", *answer["notices"]])

    def _draft_ahead(self, index: int) -> None:
        if index + 1 < len(self.entries) and not self.entries[index + 1].has_result:
            self._ahead = index + 1, shared_worker().submit(self._job("draft_case", self.entries[index + 1]))


def _mark(case: Case) -> tuple[int, ...]:
    """Changes with any segment's voxels, name or colour, and with the sign-off record."""
    parts = [part for found in case.segments.all() for part in (found.segment, found.image) if part]
    return (hash(case.review_text), *(part.GetMTime() for part in parts))


def _rescue(case: Case) -> Path:
    """For a case that is leaving the scene and could not be saved in its place."""
    with new_folder(folder := user_folder() / "rescued" / secrets.token_hex(4)) as staging:
        _transfer(case.node, staging / SEGMENTATION_FILE, write=True)
    return folder


def _transfer(node: Any, path: Path, *, write: bool) -> None:
    """Through Slicer's own storage node, so that the reader's own segments, names and colours are kept."""
    storage = slicer.vtkMRMLSegmentationStorageNode()
    storage.SetFileName(str(path))
    if not (storage.WriteData(node) if write else storage.ReadData(node)):
        problem = "written: the disk may be full" if write else "read: it is damaged, so restore it from a copy"
        raise COVIDSegError(f"{path} could not be {problem}.")
