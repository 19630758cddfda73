"""Cases as the loop reads them: arrays on the working grid, mapped from disk so that memory stays bounded."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from COVIDSegLogic.volume import Array

CERTAIN = 254
UNKNOWN = 255
_CENTRES = 4096


@dataclass(eq=False)
class PreparedCase:
    patient: str
    hu: Array
    targets: Array
    """(class, slice, row, column): the share of each voxel, from 0 to CERTAIN, or UNKNOWN."""
    step_mm: float

    def mapped(self, folder: Path) -> PreparedCase:
        folder.mkdir(parents=True, exist_ok=True)
        np.save(folder / "hu.npy", self.hu)
        np.save(folder / "targets.npy", self.targets)
        hu, targets = (np.load(folder / name, mmap_mode="r") for name in ("hu.npy", "targets.npy"))
        return PreparedCase(self.patient, hu, targets, self.step_mm)

    @cached_property
    def centres(self) -> list[Array]:
        """For each class, an even sample of the flat indices of its voxels."""
        found = (np.flatnonzero((target > CERTAIN // 2) & (target != UNKNOWN)) for target in self.targets)
        return [indices[:: max(1, len(indices) // _CENTRES)].copy() for indices in found]
