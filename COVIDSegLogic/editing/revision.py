"""A mask as the sum of a draft, a threshold and a person's edits, so that the first two can change under the third."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..imaging.boxes import Array
from ..masks.adjoining import adjoining_lungs
from ..masks.draft import DEFAULT_THRESHOLD, Draft
from ..masks.kinds import Kind, Layer
from ..masks.labels import Labels
from ..masks.lobes import lungs_of
from ..support.records import check_version
from .pins import Pins

EDITS_TAG = "COVIDSeg.Edits"
EDITS_VERSION = 2


@dataclass(frozen=True, eq=False)
class Revision:
    draft: Draft
    threshold: float = DEFAULT_THRESHOLD
    lesion: Pins = field(default_factory=Pins)
    lungs: Pins = field(default_factory=Pins)
    lobes: Pins = field(default_factory=Pins)

    @cached_property
    def labels(self) -> Labels:
        """Do not write to these."""
        labels = self.draft.labels(self.threshold)
        lesion, lungs = labels.lesion.ravel(), labels.lungs.ravel()
        lesion[self.lesion.indices] = self.lesion.values
        lungs[self.lungs.indices] = self.lungs.values
        painted = self.lesion.indices[self.lesion.values > 0]
        outside = painted[lungs[painted] == 0]
        lungs[outside] = adjoining_lungs(outside, labels.lungs, labels.grid.spacing)
        lungs[self.lungs.indices] = self.lungs.values
        self._divide_into_lobes(labels, np.concatenate([outside, self.lungs.indices]))
        for layer in Layer:
            used = np.bincount(getattr(self, layer).values, minlength=256)
            labels.kinds |= {kind for kind in Kind if kind.layer == layer and used[kind.label]}
        return labels

    def _divide_into_lobes(self, labels: Labels, changed_lung: Array) -> None:
        """The lobes follow the lungs. A pinned lobe holds for as long as its voxel is in that lobe's lung."""
        if labels.lobes is None and not len(self.lobes):
            return
        labels.lobes = np.zeros_like(labels.lungs) if labels.lobes is None else labels.lobes
        lungs, lobes = labels.lungs.ravel(), labels.lobes.ravel()
        if self.draft.has_lobes:
            lobes[changed_lung] = self.draft.lobes_at(changed_lung, lungs[changed_lung])
        held = self.lobes.only(lungs_of(self.lobes.values) == lungs[self.lobes.indices])
        lobes[held.indices] = held.values

    def pinning(self, lesion: Pins | None = None, lungs: Pins | None = None, lobes: Pins | None = None) -> Revision:
        if not (lesion or lungs or lobes):
            return self
        return dataclasses.replace(
            self,
            lesion=self.lesion.then(lesion or Pins()),
            lungs=self.lungs.then(lungs or Pins()),
            lobes=self.lobes.then(lobes or Pins()),
        )

    def absorbing(self, edited: Labels) -> Revision:
        """Pin every voxel at which `edited` differs from this revision."""
        lesion = Pins.where_different(edited.lesion, self.labels.lesion)
        lungs = Pins.where_different(edited.lungs, self.labels.lungs)
        # An editor set to overwrite cuts each painted lesion out of the lung. Nobody means that.
        cut_by_paint = (lungs.values == 0) & np.isin(lungs.indices, lesion.indices[lesion.values > 0])
        lungs = lungs.only(~cut_by_paint)
        lobes = Pins() if edited.lobes is None else Pins.where_different(edited.lobes, self.labels.layer(Layer.LOBES))
        # Painting a lobe paints its lung too. Erasing one says nothing, since all lung is in some lobe.
        painted = lobes.only(lobes.values > 0)
        implied = Pins(painted.indices, lungs_of(painted.values))
        implied = implied.only(implied.values != edited.lungs.ravel()[implied.indices])
        absorbed = self.pinning(lesion, implied.then(lungs), painted)
        # A new revision tells the caller that what is shown must be drawn again.
        return dataclasses.replace(self) if absorbed is self and len(lobes) else absorbed

    @classmethod
    def keeping(cls, draft: Draft, labels: Labels) -> Revision:
        """Put a draft under labels whose own draft is unknown, so that edits cannot be told from the rest."""
        fresh = cls(draft)
        if labels.is_untouched_draft():
            return fresh
        if labels.source:
            return fresh.absorbing(labels)
        # Drawn from nothing: the empty space is not a decision.
        drawn = (Pins.holding(array, np.flatnonzero(array > 0)) for array in map(labels.layer, Layer))
        return fresh.pinning(*drawn)

    def to_tag(self) -> str:
        return json.dumps(
            {
                "format_version": EDITS_VERSION,
                "threshold": self.threshold,
                "shape": self.draft.grid.shape,
                "right_handed": self.draft.grid.is_right_handed,
                "lesion": self.lesion.text,
                "lungs": self.lungs.text,
                "lobes": self.lobes.text,
            }
        )

    @classmethod
    def from_tag(cls, tag: str, draft: Draft) -> Revision:
        if not tag:
            return cls(draft)
        record = check_version(json.loads(tag), EDITS_VERSION, "This segmentation's record of edits")
        shape = tuple(record["shape"])
        pins = [Pins.from_text(record[layer]) for layer in Layer if layer in record]
        if shape != draft.grid.shape:
            # The scan was resampled. The edits are still in the mask, where `absorbing` finds them.
            pins = []
        elif record["right_handed"] != draft.grid.is_right_handed:
            pins = [one.with_slices_reversed(shape) for one in pins]
        return cls(draft, record["threshold"], *pins)
