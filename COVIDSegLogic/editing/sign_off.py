"""Who signed a case off, when, and what changed between the steps."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime
from enum import StrEnum
from typing import Any

from ..masks import run_lengths
from ..masks.kinds import Layer
from ..masks.labels import Labels
from ..masks.metrics import dice
from ..support.errors import COVIDSegError
from ..support.records import check_version, from_record

REVIEW_VERSION = 2
_AFTER_APPROVAL = "edited after approval"
_SINCE = "edited since"


class ReviewState(StrEnum):
    DRAFT = "draft"
    REFINED = "refined"
    CHECKED = "checked"
    APPROVED = "approved"


@dataclass(frozen=True)
class Step:
    state: ReviewState
    who: str
    when: str
    lesion_cm3: float
    dice: float | None
    """Of the lesions, against the step before."""
    note: str = ""
    """Set where the step records an edit and is no signature."""
    comment: str = ""
    """The reader's own words for the report, from version 2."""


@dataclass(frozen=True)
class Review:
    steps: tuple[Step, ...] = ()
    digest: str = ""
    lesion: str = ""
    """The digest of the labels at the last step, and their lesions, run-length coded."""
    shape: tuple[int, ...] = ()
    format_version: int = REVIEW_VERSION

    @property
    def state(self) -> ReviewState:
        return self.steps[-1].state if self.steps else ReviewState.DRAFT

    @property
    def next_state(self) -> ReviewState | None:
        """A reader may correct the mask and then take the next step, so only a lapsed approval sets this back."""
        states, state = list(ReviewState), self._without_lapse().state
        return None if state == ReviewState.APPROVED else states[states.index(state) + 1]

    @property
    def approval(self) -> Step | None:
        return self.steps[-1] if self.state == ReviewState.APPROVED else None

    @property
    def signatures(self) -> list[Step]:
        """The readers' steps, since the last approval that an edit undid."""
        start = max((number for number, step in enumerate(self.steps) if step.note == _AFTER_APPROVAL), default=0)
        return [step for step in self.steps[start:] if step.state != ReviewState.DRAFT and not step.note]

    def is_signed_for(self, digest: str) -> bool:
        """Whether the last signature is on the labels with this digest."""
        steps = self._without_lapse().steps
        return bool(steps) and steps[-1].state != ReviewState.DRAFT and not steps[-1].note and digest == self.digest

    def state_for(self, digest: str) -> ReviewState:
        """The one rule: no signature covers what was drawn after it."""
        state = self._without_lapse().state
        return state if state == ReviewState.DRAFT or digest == self.digest else ReviewState.REFINED

    def drafted(self, labels: Labels, lesion_cm3: float) -> Review:
        """Start the record from the model's draft, unless a reader has signed already."""
        if self.state != ReviewState.DRAFT or not labels.source:
            return self
        return Review()._with(ReviewState.DRAFT, f"model {labels.source.model_name}", labels, lesion_cm3)

    def signed(self, who: str, labels: Labels, lesion_cm3: float, comment: str = "") -> Review:
        """Take the next step."""
        review = self.as_of(labels, lesion_cm3, who)._without_lapse()
        if not who.strip():
            raise COVIDSegError("A signature needs a name. Enter yours as the reader.")
        if review.next_state is None:
            raise COVIDSegError("This case is approved already.")
        return review._with(review.next_state, who.strip(), labels, lesion_cm3, comment=comment.strip())

    def as_of(self, labels: Labels, lesion_cm3: float, who: str = "") -> Review:
        """The record as it stands for these labels, with a step that says so if they have changed since."""
        review = self._without_lapse()
        if review.state == ReviewState.DRAFT or labels.digest() == review.digest:
            return review
        if review.state == ReviewState.APPROVED:
            return review._with(ReviewState.REFINED, who, labels, lesion_cm3, _AFTER_APPROVAL)
        # The digest stays that of the signature, which holds again if the edit is undone.
        lapse = Step(ReviewState.REFINED, "", _now(), lesion_cm3, None, _SINCE)
        return dataclasses.replace(review, steps=(*review.steps, lapse))

    def _without_lapse(self) -> Review:
        if self.steps and self.steps[-1].note == _SINCE:
            return dataclasses.replace(self, steps=self.steps[:-1])
        return self

    def _with(
        self, state: ReviewState, who: str, labels: Labels, lesion_cm3: float, note: str = "", comment: str = ""
    ) -> Review:
        lesion = labels.right_handed(Layer.LESION)
        agreement = None
        if self.shape == lesion.shape:
            agreement = dice(run_lengths.decode(run_lengths.from_text(self.lesion, 2), self.shape) > 0, lesion > 0)
        step = Step(state, who, _now(), lesion_cm3, agreement, note, comment)
        return Review(
            (*self.steps, step), labels.digest(), run_lengths.to_text(run_lengths.encode(lesion)), lesion.shape
        )

    def to_record(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"format_version": REVIEW_VERSION}

    @classmethod
    def from_record(cls, record: Any, source: str) -> Review:
        return from_record(cls, check_version(record, REVIEW_VERSION, source), source)


def _now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
