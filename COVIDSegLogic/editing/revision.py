"""A mask as the sum of a draft, a threshold and a person's edits, so that the first two can change under the third."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from ..imaging.boxes import Array
from ..imaging.flat import union
from ..masks.adjoining import adjoining_lungs
from ..masks.draft import DEFAULT_THRESHOLD, Draft
from ..masks.kinds import DRAWN_LAYERS, Kind, Layer
from ..masks.labels import Labels, Redrawn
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

    @property
    def labels(self) -> Labels:
        """Do not write to these."""
        return self._drawing[0]

    @cached_property
    def _drawing(self) -> tuple[Labels, Array]:
        """The labels, and the voxels of lesion that were painted outside the lungs."""
        labels = self.draft.labels(self.threshold)
        return labels, self._draw_pins(labels, self.lesion, self.lungs, self.lobes)

    def take_labels_from(self, earlier: Revision) -> Redrawn | None:
        """Use its arrays, and draw only the voxels that differ. Whoever holds its labels sees them change.

        None if the two have too little in common, in which case nothing is taken.
        """
        is_alike = earlier.draft is self.draft and (self.draft.has_lobes or not (self.lobes or earlier.lobes))
        if not is_alike or "_drawing" in vars(self) or "_drawing" not in vars(earlier):
            return None
        labels, outside = vars(earlier).pop("_drawing")
        repinned = (self.pins(layer).differing_from(earlier.pins(layer)) for layer in Layer)
        indices = union(self.draft.between(self.threshold, earlier.threshold), outside, *repinned)
        before, drafted = labels.at(indices), self.draft.labels_at(indices, self.threshold)
        labels = dataclasses.replace(labels, kinds=self.draft.kinds)
        for layer in labels.layers:
            if not np.array_equal(drafted[layer], before[layer]):
                labels.layer(layer).ravel()[indices] = drafted[layer]
        vars(self)["_drawing"] = labels, self._draw_pins(labels, *(self.pins(layer).among(indices) for layer in Layer))
        return Redrawn(indices, before, labels.at(indices))

    def pins(self, layer: Layer) -> Pins:
        pins: Pins = getattr(self, layer)
        return pins

    def is_untouched(self) -> bool:
        """As `Labels.is_untouched_draft`, without reading every voxel."""
        return not len(self.draft.between(self.threshold, DEFAULT_THRESHOLD)) and all(
            np.array_equal(
                self.draft.labels_at(self.pins(layer).indices, self.threshold)[layer], self.pins(layer).values
            )
            for layer in DRAWN_LAYERS
        )

    def _draw_pins(self, labels: Labels, lesion_pins: Pins, lung_pins: Pins, lobe_pins: Pins) -> Array:
        """Returns the voxels of lesion that were painted outside the lungs."""
        lesion, lungs = labels.lesion.ravel(), labels.lungs.ravel()
        pinned_lesion, pinned_lung = lesion_pins.indices, lung_pins.indices
        lesion[pinned_lesion], lungs[pinned_lung] = lesion_pins.values, lung_pins.values
        painted = pinned_lesion[lesion_pins.values > 0]
        outside: Array = painted[lungs[painted] == 0]
        lungs[outside] = adjoining_lungs(outside, labels.lungs, labels.grid.spacing)
        lungs[pinned_lung] = lung_pins.values
        self._divide_into_lobes(labels, np.concatenate([outside, pinned_lung]), lobe_pins)
        labels.kinds |= {kind for kind in Kind if self.pins(kind.layer).has_value(kind.label)}
        return outside

    def _divide_into_lobes(self, labels: Labels, changed_lung: Array, pins: Pins) -> None:
        """The lobes follow the lungs. A pinned lobe holds for as long as its voxel is in that lobe's lung."""
        if labels.lobes is None and not len(pins):
            return
        labels.lobes = np.zeros_like(labels.lungs) if labels.lobes is None else labels.lobes
        lungs, lobes = labels.lungs.ravel(), labels.lobes.ravel()
        if self.draft.has_lobes:
            sides = lungs[changed_lung]
            lobes[changed_lung], in_lung = 0, changed_lung[sides > 0]
            lobes[in_lung] = self.draft.lobes_at(in_lung, sides[sides > 0])
        held = pins.only(lungs_of(pins.values) == lungs[pins.indices])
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
        differences = {
            layer: Pins.where_different(edited.layer(layer), self.labels.layer(layer)) for layer in edited.layers
        }
        return self.absorbing_differences(differences)

    def absorbing_differences(self, differences: dict[Layer, Pins]) -> Revision:
        """Each layer's pins hold the voxels at which the edited labels differ from this revision's."""
        lesion, lungs, lobes = (differences.get(layer, Pins()) for layer in Layer)
        # An editor set to overwrite cuts each painted lesion out of the lung. Nobody means that.
        cut_by_paint = (lungs.values == 0) & np.isin(lungs.indices, lesion.indices[lesion.values > 0])
        lungs = lungs.only(~cut_by_paint)
        # Painting a lobe paints its lung too. Erasing one says nothing, since all lung is in some lobe.
        painted = lobes.only(lobes.values > 0)
        implied = Pins(painted.indices, lungs_of(painted.values))
        implied = implied.only(implied.values != self.labels.lungs.ravel()[implied.indices])
        return self.pinning(lesion, implied.then(lungs), painted)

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
