"""Work through a worklist, while the worker gets its other cases ready."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from COVIDSegLogic.io.claims import CaseInUseError, Claim
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.io.study_file import Design, read_design, write_design
from COVIDSegLogic.model.catalogue import find_model
from COVIDSegLogic.support.errors import COVIDSegError, one_line
from COVIDSegLogic.worker.client import Job
from COVIDSegLogic.workflows.double_read import Assignment, Role, assign, check_named, readers_folders
from COVIDSegLogic.workflows.reading import OpenedCase
from COVIDSegLogic.workflows.worklist import CaseState, open_worklist

from ..scene.display import show_case, show_volume
from .case_list import CaseList
from .open_case import OpenCase
from .session import Session
from .worker import shared_worker

_AGREEMENT_FOLDER = "agreement"


@dataclass
class _Opening:
    index: int
    claim: Claim
    loading: Job
    shown: Job
    """What the panel waits for: the loading, and the saving of the case before."""


class ReadingList:
    def __init__(self, session: Session, folder: Path) -> None:
        self._session = session
        self.cases = CaseList(open_worklist(folder))
        self.index: int | None = None
        self._open: OpenCase | None = None
        self._opening: _Opening | None = None
        self._ahead: tuple[int, Job] | None = None
        """The next case, segmented and read while the reader is on this one."""
        self._updating: tuple[int, Job] | None = None
        # A scan that seems new may have been renamed, and have a result already.
        doubtful = (CaseState.UNVERIFIED, CaseState.NEW) if self.cases.entries[0].strays else (CaseState.UNVERIFIED,)
        self._to_update = [index for index, row in enumerate(self.cases.rows) if row.state in doubtful]

    def step(self, direction: int) -> None:
        """Open the next or previous case that is free for this reader."""
        for index in self.cases.beyond(self.index, direction):
            try:
                self.open(index)
            except CaseInUseError:
                self._note_state(index)
            else:
                return
        raise COVIDSegError(f"There is no free case {'after' if direction > 0 else 'before'} this one.")

    def open(self, index: int) -> None:
        if self._open and self._open.index == index:
            self._session.select_volume(self._open.volume)
            return
        self._session.check_idle()
        entry = self.cases.entries[index]
        self.cases.design = read_design(self.cases.results)
        claim = entry.claim(self._session.reader)
        try:
            result = entry.verified_result()
            if self.cases.design == Design.DOUBLE_READ:
                check_named(self._session.reader)
            if result:
                self._assignment(result)
            loading = self._read_ahead(index, result) or self._loading_job(index)
        except (COVIDSegError, OSError):
            claim.release()
            raise
        self.cases.own.add(index)
        self.index, self._opening = index, _Opening(index, claim, loading, Job("open_case", {}))
        self._session.wait_for(self._opening.shown, str)

    def set_design(self, design: Design) -> None:
        """The open case is opened again, since it may now be a read of the reader's own."""
        self._session.check_idle()
        index = self._open.index if self._open else None
        self._leave_case()
        write_design(self.cases.results, design)
        self.cases.design = design
        self.cases.update_all()
        self.index = None
        if index is not None:
            self.open(index)

    def agreement_job(self) -> tuple[Job, Path]:
        """With the folder that it writes to."""
        self.save()
        first, second = readers_folders(self.cases.results)
        if not second.exists():
            raise COVIDSegError("No case has been read twice yet.")
        output = self.cases.results / _AGREEMENT_FOLDER
        return Job("agreement", {"results_a": first, "results_b": second, "output": output}), output

    def tick(self) -> None:
        if self._opening:
            self._go_on_opening(self._opening)
        elif self._open:
            self._look_after(self._open)
        self._work_in_background()
        if self.cases.notices_change():
            self._session.changed.emit()

    def save(self) -> None:
        """And wait for it."""
        self._notice_saved(wait=True)
        if self._open and self._open.is_unsaved:
            self._open.start_saving()
            self._notice_saved(wait=True)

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
                self._release(self._open.index, self._open.claim)
                self._open = None

    def close(self) -> None:
        if self._opening:
            shared_worker().cancel(self._opening.shown)
            self._go_on_opening(self._opening)
        index = self._open.index if self._open else None
        self._leave_case()
        if index is not None:
            shared_worker().submit(Job("update_case", {"entry": self.cases.entries[index]}))

    def _look_after(self, case: OpenCase) -> None:
        self._notice_saved()
        if case.is_due_for_saving():
            case.start_saving()
        if not case.is_for(self._session.reader):
            self._leave_case()
            self.index = None
            self._session.say("The case was saved and closed, since it was opened for another reader.")
        elif case.assignment.role == Role.ORDINARY and case.reader != self._session.reader:
            case.reader = self._session.reader
            case.claim.name_reader(case.reader)

    def _notice_saved(self, *, wait: bool = False) -> None:
        if self._open and self._open.has_just_saved(wait=wait):
            self._note_state(self._open.index)
            self._update_soon(self._open.index)

    def _go_on_opening(self, opening: _Opening) -> None:
        shown, loading = opening.shown, opening.loading
        shown.share, shown.stage = loading.share, loading.stage
        try:
            if not shown.finished:
                # The reader may paint on while the next case loads, so this can take several saves.
                self._notice_saved()
                if self._open and self._open.is_unsaved and not self._open.is_saving:
                    self._open.start_saving()
                if not loading.finished:
                    return
                if loading.error:
                    self.save()
                    raise loading.error
                shown.result, shown.finished = self._arrive(opening, loading.result), True
        except (COVIDSegError, OSError) as error:
            shown.fail(COVIDSegError(one_line(error)))
        self._opening = None
        if shown.error:
            # Next passes a scan that could not be read, but not one that was only held up.
            self.index = self._open.index if self._open and not loading.error else opening.index
            failure = loading.error
            shared_worker().cancel(loading)
            self._release(opening.index, opening.claim, failure)

    def _arrive(self, opening: _Opening, opened: OpenedCase) -> str:
        session, index = self._session, opening.index
        entry, row = self.cases.entries[index], self.cases.rows[index]
        assignment = self._assignment(ResultFolder(opened.folder))
        # The last case is being saved meanwhile, and stays open if that fails.
        arrived = OpenCase(session, index, opening.claim, opened, entry.scan, assignment)
        try:
            self.save()
        except (COVIDSegError, OSError):
            arrived.remove()
            raise
        # Before the last scan goes, or Slicer would put some volume in its place without fitting the views.
        show_volume(arrived.volume)
        arrived.case.title = " · ".join(filter(None, (row.patient, row.date, assignment.role)))
        arrived.case.has_single_reader = self.cases.design == Design.SINGLE_READER
        self._leave_case()
        self._open = arrived
        show_case(arrived.case, set_window=False)
        session.select_volume(arrived.volume)
        session.select_segmentation(arrived.case.node)
        self._note_state(index)
        self._update_soon(index)
        return " ".join([f"Opened {entry.name}.", *opened.notices])

    def _assignment(self, result: ResultFolder) -> Assignment:
        is_double = self.cases.design == Design.DOUBLE_READ
        return assign(result, self._session.reader) if is_double else Assignment(Role.ORDINARY, result.path)

    def _leave_case(self) -> None:
        self.save()
        old, self._open = self._open, None
        if old:
            old.remove()
            self._release(old.index, old.claim)

    def _release(self, index: int, claim: Claim, failure: Exception | None = None) -> None:
        claim.release()
        self.cases.own.discard(index)
        self._note_state(index, failure)

    def _loading_job(self, index: int) -> Job:
        settings = {"model": find_model(self._session.model), "device": self._session.device}
        return shared_worker().submit(Job("open_case", {"entry": self.cases.entries[index], **settings}))

    def _read_ahead(self, index: int, result: ResultFolder | None) -> Job | None:
        """The job that was begun for this case, unless its answer has gone out of date."""
        ahead, self._ahead = self._ahead, None
        if not ahead or ahead[0] != index:
            return None
        job = ahead[1]
        return job if not job.finished or (job.result and job.result.is_still(result)) else None

    def _update_soon(self, index: int) -> None:
        self._to_update = [index, *(other for other in self._to_update if other != index)]

    def _work_in_background(self) -> None:
        """One job at a time, so that the reader's own never waits for more than that."""
        if self._updating and self._updating[1].finished:
            (index, job), self._updating = self._updating, None
            self._note_state(index, job.error)
            if job.error and self._open and self._open.index == index:
                raise job.error
        if self._updating or self._session.job or (self._ahead and not self._ahead[1].finished):
            return
        following = next(self.cases.beyond(self._open.index, 1), None) if self._open else None
        if following is not None and (not self._ahead or self._ahead[0] != following):
            self._ahead = following, self._loading_job(following)
        elif self._to_update:
            index = self._to_update.pop(0)
            self._updating = index, shared_worker().submit(Job("update_case", {"entry": self.cases.entries[index]}))

    def _note_state(self, index: int, failure: Exception | None = None) -> None:
        self.cases.update(index, failure)
        self._session.changed.emit()
