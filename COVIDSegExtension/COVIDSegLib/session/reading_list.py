"""Work through a worklist, while the worker gets its other cases ready."""

from pathlib import Path
from typing import Any

from COVIDSegLogic.model.catalogue import find_model
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.worker.client import Job
from COVIDSegLogic.workflows.reading import OpenedCase
from COVIDSegLogic.workflows.worklist import CaseInUseError, CaseState, open_worklist

from ..scene.display import show_case
from .open_case import OpenCase
from .session import Session
from .worker import shared_worker


class ReadingList:
    def __init__(self, session: Session, folder: Path) -> None:
        self._session = session
        self.entries = open_worklist(folder)
        self.states: list[str] = [entry.state() for entry in self.entries]
        self.index: int | None = None
        self._open: OpenCase | None = None
        self._opening: tuple[int, Job, Any] | None = None
        self._background: tuple[int, Job] | None = None
        self._to_draft: int | None = None
        # A scan that seems new may have been renamed, and have a result already.
        doubtful = (CaseState.UNVERIFIED, CaseState.NEW) if self.entries[0].strays else (CaseState.UNVERIFIED,)
        self._to_update = [index for index, state in enumerate(self.states) if state in doubtful]

    def step(self, direction: int) -> None:
        """Open the next or previous case that nobody else has open."""
        index = (-1 if self.index is None else self.index) + direction
        while 0 <= index < len(self.entries):
            try:
                self.open(index)
            except CaseInUseError:
                self.states[index] = CaseState.IN_USE
                index += direction
            else:
                return
        raise COVIDSegError(f"There is no free case {'after' if direction > 0 else 'before'} this one.")

    def open(self, index: int) -> None:
        if self._open and self._open.index == index:
            self._session.select_volume(self._open.volume)
            return
        self.save()
        claim = self.entries[index].claim()
        try:
            job = self._drafting_job("open_case", index)
            self._session.start(job, lambda opened: self._arrive(index, claim, opened))
        except COVIDSegError:
            claim.release()
            raise
        self.index, self._opening = index, (index, job, claim)

    def tick(self) -> None:
        if self._opening and self._opening[1].finished and self._session.job is not self._opening[1]:
            index, job, claim = self._opening
            self._opening = None
            self._note_state(index, job)
            if not self._open or self._open.claim is not claim:
                claim.release()
        self._work_in_background()
        if self._open and self._open.is_due_for_saving():
            self.save()

    def save(self) -> None:
        if self._open and self._open.is_unsaved:
            self._open.save()
            self._note_state(self._open.index)
            self._update_soon(self._open.index)

    def before_removal_of(self, node: Any) -> None:
        """The reader is deleting the case from the scene, or closing the scene if `node` is None."""
        if self._open and (node is None or node is self._open.case.node or node is self._open.volume):
            try:
                self.save()
            except COVIDSegError as error:
                if self._open.is_unsaved:
                    raise COVIDSegError(f"{error} The mask is kept in {self._open.rescue()}.") from error
                raise
            finally:
                self._open.claim.release()
                self._open = None

    def close(self) -> None:
        self.save()
        if self._opening:
            shared_worker().cancel(self._opening[1])
            self._opening[2].release()
        if self._open:
            shared_worker().submit(Job("update_case", {"entry": self.entries[self._open.index]}))
        self._replace_open_case(None)

    def _drafting_job(self, name: str, index: int) -> Job:
        settings = {"model": find_model(self._session.model), "device": self._session.device}
        return Job(name, {"entry": self.entries[index], **settings})

    def _update_soon(self, index: int) -> None:
        self._to_update = [index, *(other for other in self._to_update if other != index)]

    def _work_in_background(self) -> None:
        """One job at a time, so that the reader's own never waits for more than that."""
        if self._background and self._background[1].finished:
            (index, job), self._background = self._background, None
            self._note_state(index, job)
            if job.error and job.name == "update_case" and self._open and self._open.index == index:
                raise job.error
        if self._background or self._session.job:
            return
        if self._to_draft is not None:
            index, self._to_draft = self._to_draft, None
            self._background = index, shared_worker().submit(self._drafting_job("draft_case", index))
        elif self._to_update:
            index = self._to_update.pop(0)
            self._background = index, shared_worker().submit(Job("update_case", {"entry": self.entries[index]}))

    def _note_state(self, index: int, job: Job | None = None) -> None:
        state = self.entries[index].state()
        self.states[index] = f"failed: {job.error}" if job and job.error and isinstance(state, CaseState) else state
        self._session.changed.emit()

    def _replace_open_case(self, new: OpenCase | None) -> None:
        old, self._open = self._open, new
        if old:
            old.remove()

    def _arrive(self, index: int, claim: Any, opened: OpenedCase) -> str:
        # The reader may have painted on while this case was loading.
        self.save()
        entry = self.entries[index]
        # Before the last scan goes, or Slicer would put some volume in its place without fitting the views.
        arrived = OpenCase(self._session, index, claim, opened, entry.scan)
        self._replace_open_case(arrived)
        show_case(arrived.case, set_window=True)
        self._session.select_volume(arrived.volume)
        self._session.select_segmentation(arrived.case.node)
        self._update_soon(index)
        if self.states[index + 1 : index + 2] == [CaseState.NEW]:
            self._to_draft = index + 1
        return " ".join([f"Opened {entry.name}.", *opened.notices])
