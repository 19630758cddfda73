"""What is new, what persists and what has resolved, between two registered scans."""

import numpy as np
import SimpleITK as sitk

from ..imaging.boxes import Array
from ..imaging.hounsfield import SILHOUETTE_HU
from .follow_up import Turnover
from .registration import Anatomy, Registration, grid_round, resampled, voxels

STEP_MM = 1.5


class Match:
    """Both scans' lesions on one grid of cubic voxels round the later scan's lungs."""

    def __init__(self, before: Anatomy, after: Anatomy, registration: Registration) -> None:
        self._chests, self._registration = (before, after), registration
        self._grid = grid_round(after.lungs, STEP_MM)
        self._ways = registration.transform, sitk.Transform()
        self.lesion_before, self.lesion_after = (
            voxels(sitk.Resample(chest.lesion, self._grid, way, sitk.sitkNearestNeighbor)) > 0
            for chest, way in zip(self._chests, self._ways, strict=True)
        )

    @property
    def has_both_scans(self) -> bool:
        return all(chest.hu is not None for chest in self._chests)

    def turnover(self, before_cm3: float, after_cm3: float) -> Turnover:
        """Shares of the volumes as measured, so that the figures add up to those in each scan's own report."""
        registration = self._registration
        shrinkage = voxels(resampled(registration.shrinkage, self._grid, extend=True))[self.lesion_before].clip(0)
        stays = self.lesion_after[self.lesion_before]
        persisting = np.count_nonzero(stays) / (np.count_nonzero(self.lesion_after) or 1)
        remaining = shrinkage[stays].sum(dtype=float) / (shrinkage.sum(dtype=float) or 1)
        return Turnover(
            new_cm3=float(after_cm3 * (1 - persisting)),
            persisting_cm3=float(after_cm3 * persisting),
            resolved_cm3=float(before_cm3 * (1 - remaining)),
            lung_dice=registration.lung_dice,
            vessel_correlation=registration.vessel_correlation,
        )

    def planes(self, index: int) -> list[Array]:
        """The HU before and after. A result that kept no CT shows its lungs' silhouette."""
        plane = self._grid[:, :, index : index + 1]
        return [
            SILHOUETTE_HU * voxels(resampled(chest.lungs, plane, way))[0]
            if chest.hu is None
            else voxels(resampled(chest.hu, plane, way, extend=True))[0]
            for chest, way in zip(self._chests, self._ways, strict=True)
        ]

    @property
    def lung_planes(self) -> slice:
        """The grid without its margin."""
        lungs = self._chests[1].lungs
        first = round((lungs.GetOrigin()[2] - self._grid.GetOrigin()[2]) / STEP_MM)
        return slice(first, first + round((lungs.GetDepth() - 1) * lungs.GetSpacing()[2] / STEP_MM) + 1)
