"""What the panel shows and does: the chosen scan, its case, the running job and the last message."""

import dataclasses
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from COVIDSegLogic.editing.doubt import doubtful_regions
from COVIDSegLogic.editing.sign_off import Review
from COVIDSegLogic.findings.measurements import Measurements
from COVIDSegLogic.imaging.boxes import Voxel
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.model.catalogue import DEFAULT_MODEL
from COVIDSegLogic.support.errors import CancelledError, COVIDSegError, one_line
from COVIDSegLogic.support.logs import log_failure
from COVIDSegLogic.worker.client import Job

from ..scene.case import Case, Stroke, case_of, forget_removed_cases, in_scene
from ..scene.display import jump_to, nodes_of, show_outlines, show_volume
from ..scene.segments import is_drafted
from ..scene.volumes import patient_grid, volume_of
from .segmenting import segmenting_job
from .signal import Signal
from .worker import shared_worker

_LONGEST_PAUSE_SECONDS = 120
# Long enough for the views to show an action, and shorter than a reader takes to judge it.
UNDO_COPY_AFTER_SECONDS = 0.2


class Session:
    def __init__(self, scene: Any) -> None:
        self.scene = scene
        self.model, self.device, self.reader = DEFAULT_MODEL, "auto", ""
        self.reads_alone = False
        """For a case that is in no study."""
        self.volume: Any = None
        self.case: Case | None = None
        self.labels: Labels | None = None
        self.measurements: Measurements | None = None
        self.review = Review()
        self.job: Job | None = None
        self.message, self.failed = "", False
        self.hint = ""
        """Shown while there is no message."""
        self.changed = Signal()
        """Emitted whenever there is something new to show."""
        self.edited_at: float | None = None
        self._timed_until = 0.0
        self.save_for_undo: Callable[[], Any] = lambda: None
        self._undo_copy_due: float | None = None
        self.current_stroke: Callable[[], Stroke | None] = lambda: None
        """While a brush is in use."""
        self._on_done: Callable[[Any], str] = str
        self._observers: list[tuple[Any, int]] = []
        self._stale = self._acting = False
        self._visited: set[Voxel] = set()

    def say(self, message: str, *, failed: bool = False) -> None:
        self.message, self.failed = message, failed
        self.changed.emit()

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Turn an error that the user can mend into the message."""
        try:
            yield
        except (COVIDSegError, OSError, MemoryError) as error:
            log_failure(error)
            self.say(one_line(error), failed=not isinstance(error, CancelledError))

    def select_volume(self, volume: Any, *, show: bool = True) -> None:
        """Without `show`, the views stay as the user has arranged them."""
        if volume is self.volume:
            return
        self._cancel_segmenting("Cancelled, because the volume was switched or removed.")
        self._watch(None)
        self.volume = volume
        if volume:
            self.say("")
            if show:
                show_volume(volume)
            own = [node for node in nodes_of(self.scene, "vtkMRMLSegmentationNode") if Case(node).volume_node is volume]
            drafted = list(filter(is_drafted, own))
            self.select_segmentation(drafted[-1] if drafted else None)

    def select_segmentation(self, node: Any) -> None:
        if node is (self.case and self.case.node):
            return
        self._cancel_segmenting("Cancelled, because the segmentation was switched or removed.")
        self._watch(None)
        if node and self.volume:
            case = case_of(node)
            case.attach(self.volume)
            show_outlines(case)
            self._watch(case)

    @property
    def is_signed(self) -> bool:
        """Whether Segment would redraw a mask that a reader has put their name to."""
        return bool(self.case and self.case.is_signed())

    def segment(self, *, replace_signed: bool = False) -> None:
        def done(result: tuple[Case, list[str]]) -> str:
            self._watch(result[0])
            self.edited_at = self._timed_until
            return " ".join(result[1])

        node = self.case and self.case.node
        self.start(segmenting_job(self.volume, node, self.model, self.device, replace_signed=replace_signed), done)

    def start(self, job: Job, on_done: Callable[[Any], str]) -> None:
        self.check_idle()
        self.wait_for(shared_worker().submit(job), on_done)

    def check_idle(self) -> None:
        if self.job:
            raise COVIDSegError("The worker is busy. Wait for it, or cancel.")

    def wait_for(self, job: Job, on_done: Callable[[Any], str]) -> None:
        """Show its progress, and then what `on_done` makes of its result."""
        self.job, self._on_done = job, on_done
        self.say("")

    def cancel(self) -> None:
        if self.job:
            shared_worker().cancel(self.job)

    def tick(self) -> None:
        """Call this many times a second."""
        with self.reporting():
            self._drop_removed_nodes()
            shared_worker().poll()
            if (job := self.job) and job.finished:
                self.job = None
                if job.error and job.name == "segment" and self.measurements:
                    raise type(job.error)(f"{job.error} The mask and table are from before this run.")
                if job.error:
                    raise job.error
                self.say(self._on_done(job.result))
            self.catch_up()
            self._copy_for_undo_if_due()

    def catch_up(self) -> None:
        self._count_editing_time()
        if self._stale and self.case:
            self._stale, self.labels, self.measurements = False, None, None
            self.changed.emit()
            self._act(Case.sync)

    def edit(self, action: Callable[[Case], Labels]) -> None:
        self.require_case()
        self._act(action)
        self.edited_at = time.monotonic()
        self._undo_copy_due = self.edited_at + UNDO_COPY_AFTER_SECONDS
        self._count_editing_time()
        self.say("")

    def next_doubt(self) -> None:
        case = self.require_case()
        regions = case.two_reads.worth_a_look() if case.two_reads else doubtful_regions(case.require_revision())
        name = "Difference" if case.two_reads else "Doubtful region"
        if all(region.voxel in self._visited for region in regions):
            self._visited.clear()
        for number, region in enumerate(regions, 1):
            if region.voxel not in self._visited:
                self._visited.add(region.voxel)
                jump_to(case, region.voxel)
                self.say(f"{name} {number} of {len(regions)}: {region.cm3:.2g} cm³.")
                return
        self.say("The two readers agree." if case.two_reads else "The model has no doubtful region left.")

    @property
    def has_single_reader(self) -> bool:
        of_study = self.case.has_single_reader if self.case else None
        return self.reads_alone if of_study is None else of_study

    def sign(self) -> None:
        case, labels, measurements = self.finished_case()
        self.edited_at = time.monotonic()
        self._count_editing_time()
        case.review = self.review = case.review.signed(
            self.reader, labels, measurements.lesion_cm3, case.comment, single_reader=self.has_single_reader
        )
        case.comment = ""
        self.say("Your read is finished." if self.review.blinded_reader else f"Marked as {self.review.state}.")

    def require_case(self) -> Case:
        self.catch_up()
        if not self.case:
            raise COVIDSegError("There is no segmentation yet. Click Segment first.")
        return self.case

    def finished_case(self) -> tuple[Case, Labels, Measurements]:
        """For whatever leaves Slicer or gets a signature, where a segment must not be left out by mistake."""
        case = self.require_case()
        labels = case.sync(thorough=True)
        measurements = case.measure(labels)
        if names := measurements.not_counted:
            raise COVIDSegError(
                f"Is the segment {names[0]!r} a lesion? Name it Ground-glass, Consolidation or Lesion; "
                "or, if it is not, begin its name with 'Other'."
            )
        return case, labels, measurements

    def in_patients_space(self) -> tuple[Volume, Labels]:
        """The finished case as it leaves Slicer, on the grid that its transform gives it. Later edits leave it be."""
        _, labels, _ = self.finished_case()
        scan = volume_of(self.volume)
        grid = patient_grid(self.volume, scan.grid)
        return Volume(scan.array, grid), dataclasses.replace(labels.copy(), grid=grid)

    def close(self) -> None:
        self.select_volume(None)
        forget_removed_cases()

    def _act(self, action: Callable[[Case], Labels]) -> None:
        assert self.case
        self._acting = True
        try:
            labels = action(self.case)
        finally:
            self._acting = False
        self.changed.emit()
        self.labels, self.measurements = labels, None
        if labels.kinds_in(Layer.LESION):
            self.measurements = self.case.measure(labels)
            self.review = self.case.review.as_of(labels, self.measurements.lesion_cm3, self.reader)

    def _copy_for_undo_if_due(self) -> None:
        """Slicer copies each changed layer before the next action, unless it has a copy of the present state."""
        if self._undo_copy_due and time.monotonic() >= self._undo_copy_due:
            self._undo_copy_due = None
            self.save_for_undo()

    def _count_editing_time(self) -> None:
        """From opening the case to each edit or signature in turn, without the breaks."""
        if self.case and self.edited_at and self.edited_at > self._timed_until:
            self.case.editing_seconds += min(self.edited_at - self._timed_until, _LONGEST_PAUSE_SECONDS)
            self._timed_until = self.edited_at

    def _cancel_segmenting(self, reason: str) -> None:
        if self.job and self.job.name == "segment":
            shared_worker().cancel(self.job, reason)

    def _drop_removed_nodes(self) -> None:
        if self.volume and not in_scene(self.volume):
            self.close()
        elif self.case and not in_scene(self.case.node):
            self.select_segmentation(None)

    def _watch(self, case: Case | None) -> None:
        for subject, tag in self._observers:
            subject.RemoveObserver(tag)
        if self.case:
            self.case.before_change = lambda: None
        self.case, self.labels, self.measurements, self.review = case, None, None, Review()
        self._observers, self._visited, self._stale = [], set(), bool(case)
        self._timed_until, self._undo_copy_due = time.monotonic(), None
        self.changed.emit()
        if not case:
            return
        case.before_change = lambda: self.save_for_undo()  # noqa: PLW0108
        segmentation = case.node.GetSegmentation()
        # Undo fires only SegmentModified.
        for subject, event, handler in (
            (case.node, segmentation.SourceRepresentationModified, self.on_voxels_changed),
            (case.node, segmentation.SegmentModified, self._on_changed),
            (case.node, segmentation.SegmentAdded, self._on_changed),
            (case.node, segmentation.SegmentRemoved, self._on_changed),
            (self.volume, self.volume.TransformModifiedEvent, self._on_moved),
        ):
            self._observers.append((subject, subject.AddObserver(event, handler)))

    def on_voxels_changed(self, *_: Any) -> None:
        if self.case and not self.case.is_writing and (stroke := self.current_stroke()):
            with self.reporting():
                self.case.note_stroke(stroke)
        self._on_changed()

    def _on_changed(self, *_: Any) -> None:
        # Slicer is in mid-change here, so look only on the next tick.
        if self.case and not self._acting:
            self._stale, self.edited_at = True, time.monotonic()
            # A copy in the middle of a stroke would make two steps of it.
            self._undo_copy_due = None

    def _on_moved(self, *_: Any) -> None:
        if self.case and in_scene(self.volume) and not self.scene.IsClosing():
            self.case.node.SetAndObserveTransformNodeID(self.volume.GetTransformNodeID())
            self._stale = True
