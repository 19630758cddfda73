"""Who signed a case off, when, and what changed between the steps."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..io.layout import REVIEW_FILE
from ..masks import runs
from ..masks.labels import Labels
from ..masks.metrics import dice
from ..support.errors import COVIDSegError
from ..support.records import check_version, from_record, read_json

REVIEW_VERSION = 1
STATES = DRAFT, REFINED, CHECKED, APPROVED = ("draft", "refined", "checked", "approved")


@dataclass(frozen=True)
class Step:
    state: str
    who: str
    when: str
    lesion_cm3: float
    dice: float | None
    """Of the lesions, against the step before."""
    note: str = ""


@dataclass(frozen=True)
class Review:
    steps: tuple[Step, ...] = ()
    digest: str = ""
    lesion: str = ""
    """The digest of the labels at the last step, and their lesions, run-length coded."""
    shape: tuple[int, ...] = ()
    format_version: int = REVIEW_VERSION

    @property
    def state(self) -> str:
        return self.steps[-1].state if self.steps else DRAFT

    @property
    def next_state(self) -> str | None:
        return None if self.state == APPROVED else STATES[STATES.index(self.state) + 1]

    def drafted(self, labels: Labels, lesion_cm3: float) -> Review:
        """Start the record from the model's draft, unless a reader has signed already."""
        if self.state != DRAFT or not labels.source:
            return self
        return Review()._with(DRAFT, f"model {labels.source.model_name}", labels, lesion_cm3)

    def signed(self, who: str, labels: Labels, lesion_cm3: float) -> Review:
        """Take the next step."""
        review = self.in_view_of(labels, lesion_cm3, who)
        if not who.strip():
            raise COVIDSegError("A signature needs a name. Enter yours as the reader.")
        if review.next_state is None:
            raise COVIDSegError("This case is approved already.")
        return review._with(review.next_state, who.strip(), labels, lesion_cm3)

    def in_view_of(self, labels: Labels, lesion_cm3: float, who: str = "") -> Review:
        """An approval holds only for the very voxels that were approved."""
        if self.state != APPROVED or labels.digest() == self.digest:
            return self
        return self._with(REFINED, who, labels, lesion_cm3, "edited after approval")

    def as_of(self, labels: Labels, lesion_cm3: float) -> Review:
        """For a report: no signature covers what was drawn after it."""
        review = self.in_view_of(labels, lesion_cm3)
        if review.state == DRAFT or labels.digest() == review.digest:
            return review
        return review._with(REFINED, "", labels, lesion_cm3, "edited since")

    @classmethod
    def read(cls, folder: Path) -> Review:
        path = folder / REVIEW_FILE
        return cls.from_record(read_json(path, REVIEW_VERSION), str(path)) if path.exists() else cls()

    def _with(self, state: str, who: str, labels: Labels, lesion_cm3: float, note: str = "") -> Review:
        lesion = labels.right_handed("lesion")
        agreement = None
        if self.shape == lesion.shape:
            agreement = dice(runs.decode(runs.from_text(self.lesion, 2), self.shape) > 0, lesion > 0)
        step = Step(state, who, datetime.now(UTC).isoformat(timespec="seconds"), lesion_cm3, agreement, note)
        return Review((*self.steps, step), labels.digest(), runs.to_text(runs.encode(lesion)), lesion.shape)

    def to_record(self) -> dict[str, Any]:
        return dataclasses.asdict(self)

    @classmethod
    def from_record(cls, record: Any, source: str) -> Review:
        return from_record(cls, check_version(record, REVIEW_VERSION, source), source)
