"""Voxel counts by slice. The measurements follow from them, and they can follow an edit without a recount."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from ..imaging.boxes import Array, box_round
from ..imaging.flat import slice_by_slice
from ..imaging.volume import Volume
from ..masks.adjoining import with_adjoining_lesions
from ..masks.kinds import LOBES, Layer
from ..masks.labels import UNLABELLED, Labels, Redrawn
from ..masks.lobes import fitted_lobes, lungs_of
from ..support.errors import COVIDSegError
from .coverage import is_cut_by_edge, is_cut_by_field_of_view
from .lobes import lobe_counts

VALUES = 4
"""How many labels the lesion and lung layers have, with the background."""


@dataclass(frozen=True, eq=False)
class Tally:
    counts: Array
    """By (slice, lesion label, lung label), leaving out voxels in neither."""
    by_lobe: Array | None
    """As `lobe_counts` gives them."""
    partial: bool
    is_literal: bool
    """Each voxel counts just as it is labelled: all lesion is in a lung, and the lobes fill the lungs."""

    @classmethod
    def of(cls, labels: Labels, scan: Volume | None = None) -> Tally:
        """With `scan`, lungs that a round field of view cuts are found to be partial too."""
        if labels.lesion.max() == UNLABELLED:
            raise COVIDSegError("Parts of these labels are marked as not drawn, so they have no volume.")
        has_lungs = 0 < labels.lungs.max() < UNLABELLED
        whole = labels.lungs if has_lungs else np.zeros_like(labels.lungs)
        box = box_round(whole, labels.lesion)
        lesion, drawn_lungs = labels.lesion[box], whole[box]
        drawn_lobes = labels.lobes[box] if has_lungs and labels.lobes is not None else None
        lungs = with_adjoining_lesions(lesion, drawn_lungs, labels.grid.spacing)
        lobes = None if drawn_lobes is None else fitted_lobes(drawn_lobes, lungs, labels.grid.spacing)
        other_slices = [(box[0].start, len(whole) - box[0].stop), (0, 0), (0, 0)]
        return cls(
            np.pad(_counts(lesion, lungs), other_slices),
            None if lobes is None else np.pad(lobe_counts(lesion, lobes), other_slices),
            _is_partial(whole, labels, scan),
            has_lungs and lungs is drawn_lungs and lobes is drawn_lobes,
        )

    @property
    def has_lungs(self) -> bool:
        return bool(self.counts[:, :, 1:].any())

    def after(self, redrawn: Redrawn, labels: Labels, scan: Volume | None = None) -> Tally:
        """The tally of `labels`, which are this tally's with some voxels redrawn."""
        lesion, lungs, lobes = (redrawn.after.get(layer) for layer in Layer)
        assert lesion is not None
        assert lungs is not None
        lobes_fit = lobes is None or np.array_equal(lungs_of(lobes), lungs)
        if not self.is_literal or not lobes_fit or ((lesion > 0) & (lungs == 0)).any():
            return Tally.of(labels, scan)
        gained = _gained(redrawn, labels.grid.shape)
        counts, by_lobe = self.counts + gained.sum(axis=3), self.by_lobe
        if by_lobe is not None:
            by_lobe = by_lobe + np.stack([gained[:, 0].sum(axis=1), gained[:, 1:].sum(axis=(1, 2))], axis=1)
            by_lobe[:, :, 0] = 0
        counts[:, 0, 0] = 0
        has_same_lungs = np.array_equal(redrawn.before[Layer.LUNGS], lungs)
        partial = self.partial if has_same_lungs else _is_partial(labels.lungs, labels, scan)
        tally = Tally(counts, by_lobe, partial, is_literal=True)
        return tally if tally.has_lungs else Tally.of(labels, scan)


def _is_partial(lungs: Array, labels: Labels, scan: Volume | None) -> bool:
    return is_cut_by_edge(lungs, labels.grid.spacing) or bool(scan and is_cut_by_field_of_view(lungs, scan))


def _gained(redrawn: Redrawn, shape: tuple[int, ...]) -> Array:
    """The change in the voxels by (slice, lesion label, lung label, lobe label)."""
    gained = np.zeros((shape[0], VALUES, VALUES, len(LOBES) + 1), np.int64)
    before, after = (
        (values[Layer.LESION] * VALUES + values[Layer.LUNGS]) * gained.shape[3] + values.get(Layer.LOBES, 0)
        for values in (redrawn.before, redrawn.after)
    )
    for number, part in slice_by_slice(redrawn.indices, shape):
        table = gained[number].ravel()
        table[:] = np.bincount(after[part], minlength=len(table)) - np.bincount(before[part], minlength=len(table))
    return gained


def _counts(lesion: Array, lungs: Array) -> Array:
    counts = np.zeros((len(lesion), VALUES, VALUES), np.int64)
    for table, lesion_plane, lung_plane in zip(counts, lesion, lungs, strict=True):
        found = lesion_plane > 0
        pairs = lesion_plane[found] * VALUES + lung_plane[found]
        table[:] = np.bincount(pairs, minlength=VALUES**2).reshape(VALUES, -1)
        for label in range(1, int(lung_plane.max()) + 1):
            table[0, label] = np.count_nonzero(lung_plane == label) - table[1:, label].sum()
    return counts
