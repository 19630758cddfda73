"""Gross errors of five kinds in a draft: those that it has, and others planted in it."""

import dataclasses
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.boxes import copied_into_box, full_box
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.kinds import Layer
from training.clicks.simulated_reader import WOBBLE_MM

KINDS = MISSED, BLOB, SHEET, FALSE_LUNG, MISSING_LUNG = (
    "missed lesion",
    "false blob",
    "false sheet",
    "false lung",
    "missing lung",
)


@dataclass
class Error:
    kind: str
    draft: Draft
    voxels: np.ndarray
    """What one action should add or remove."""

    @property
    def layer(self):
        return Layer.LUNGS if self.kind in (FALSE_LUNG, MISSING_LUNG) else Layer.LESION

    @property
    def adds(self):
        return self.kind in (MISSED, MISSING_LUNG)


class Chest:
    """A scan, its labels and its draft, cut down to the lungs and a margin."""

    def __init__(self, scan, labels, draft):
        margin = np.ceil(35 / scan.grid.spacing).astype(int)
        box = tuple(
            slice(max(side.start - more, 0), min(side.stop + more, size))
            for side, more, size in zip(draft.box, margin, scan.grid.shape, strict=True)
        )
        hu = scan.array[box].copy()
        self.scan, self.spacing = Volume(hu, Grid(hu.shape, scan.grid.cropped(box).affine)), scan.grid.spacing
        self.draft = Draft(
            copied_into_box(draft.packed, draft.box, box), full_box(hu.shape), self.scan.grid, draft.source
        )
        drawn = self.draft.labels()
        self.lesion, self.lungs = drawn.lesion > 0, drawn.lungs > 0
        self.truth = labels.lesion[box] > 0
        self.near_truth = self.grown(self.truth, WOBBLE_MM)
        self.true_lungs = (labels.lungs[box] > 0) | self.truth if 0 < labels.lungs.max() < 255 else self.lungs
        self.near_true_lungs = self.grown(self.true_lungs, WOBBLE_MM)
        self.cm3 = scan.grid.voxel_mm3 / 1000

    def grown(self, mask, mm):
        return ndimage.maximum_filter(mask, 2 * np.floor(mm / self.spacing + 0.3).astype(int) + 1)

    def pieces(self, mask, least_cm3, count):
        """The largest."""
        numbers, _ = ndimage.label(mask)
        sizes = np.bincount(numbers[mask], minlength=1)
        return [numbers == number for number in np.argsort(-sizes)[:count] if sizes[number] * self.cm3 >= least_cm3]

    def real_errors(self):
        for piece in self.pieces(self.truth & ~self.grown(self.lesion, WOBBLE_MM), 1, 3):
            yield Error(MISSED, self.draft, piece)
        for piece in self.pieces(self.lesion & ~self.near_truth, 1, 4):
            touches = (self.grown(piece, self.spacing.max()) & self.lesion & self.near_truth).any()
            yield Error(SHEET if touches else BLOB, self.draft, piece)
        if self.true_lungs is not self.lungs:
            for kind, has, lacks in (
                (FALSE_LUNG, self.lungs, self.true_lungs),
                (MISSING_LUNG, self.true_lungs, self.lungs),
            ):
                for piece in self.pieces(has & ~self.grown(lacks, WOBBLE_MM), 3, 2):
                    yield Error(kind, self.draft, piece)

    def planted_errors(self, random):
        surface = self.lungs & self.grown(~self.lungs, self.spacing.min())
        for piece in self.pieces(self.truth, 2, 12)[::-3][:2]:
            wiped = np.where(self.grown(piece, 4), self.draft.packed & 0xFF, self.draft.packed)
            yield Error(MISSED, dataclasses.replace(self.draft, packed=wiped), piece)
        healthy = self.lungs & ~self.lesion & ~self.truth
        apart = healthy & ~self.grown(self.lesion | self.truth, 6)
        for at_lesion in (False, True):
            blob = self._blob(random, apart, random.uniform(7, 22)) & (healthy if at_lesion else apart)
            yield from self._false_lesion(BLOB, blob, random)
            shell = self.grown(~self.lungs, random.uniform(2.5, 6)) & healthy
            sheet = self._blob(random, surface & self.lesion & self.truth, random.uniform(40, 100)) & shell
            yield from self._false_lesion(SHEET, sheet, random)
            gap = self._blob(random, surface & (self.truth == at_lesion), random.uniform(18, 40)) & self.lungs
            for piece in self.pieces(gap, 3, 1):
                packed = np.where(piece, self.draft.packed & 0xFFFC, self.draft.packed)
                yield Error(MISSING_LUNG, dataclasses.replace(self.draft, packed=packed), piece)
        # One lump of tissue beside a lung, and the largest gas outside the lungs with a bridge to them.
        outside = ~self.lungs & ~self.true_lungs
        lump = self._blob(random, self.grown(self.lungs, 12) & ~self.grown(self.lungs, 8), random.uniform(18, 35))
        body = np.stack([ndimage.binary_fill_holes(plane > -500) for plane in self.scan.array])
        gas = self.pieces(body & (self.scan.array < -700) & ~self.grown(self.lungs, 2), 5, 1)
        for false in (lump, *(self.grown(piece, 5) for piece in gas)):
            for piece in self.pieces(false & outside, 3, 1):
                packed = np.where(piece, self.draft.packed & 0xF0 | 0b0101, self.draft.packed)
                yield Error(FALSE_LUNG, dataclasses.replace(self.draft, packed=packed), piece)

    def _false_lesion(self, kind, mask, random):
        """The model is fairly sure of it, as it is of its real mistakes."""
        for piece in self.pieces(mask, 1, 1):
            probability = (random.uniform(0.62, 0.92) + 0.08 * self._noise(random, 15)).clip(0.52, 0.99)
            packed = np.where(
                piece, self.draft.packed & 0xFF | (256 * probability).astype(np.uint16) << 8, self.draft.packed
            )
            yield Error(kind, dataclasses.replace(self.draft, packed=packed), piece)

    def _blob(self, random, places, radius_mm):
        """A lumpy ellipsoid round one of `places`."""
        if not places.any():
            return places
        centre = np.unravel_index(random.choice(np.flatnonzero(places)), places.shape)
        radii = radius_mm * random.uniform(0.7, 1.3, 3) / self.spacing
        axes = np.ogrid[tuple(map(slice, places.shape))]
        squared = sum(
            (((axis - at) / radius) ** 2).astype(np.float32)
            for axis, at, radius in zip(axes, centre, radii, strict=True)
        )
        return squared < 1 + 0.3 * self._noise(random, radius_mm)

    def _noise(self, random, mm):
        shape = self.lungs.shape
        return resized(random.standard_normal(tuple(np.ceil(self.spacing * shape / mm).astype(int))), shape)
