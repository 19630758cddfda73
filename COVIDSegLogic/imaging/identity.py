"""Know whether two scans are the very same: every voxel, in the same place."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass

import numpy as np

from .hounsfield import AIR_HU
from .orientation import Orientation
from .volume import Grid, Volume


@dataclass(frozen=True)
class ScanIdentity:
    """The geometry stands beside the digest, not in it, because readers of one file differ in its last decimals."""

    voxels_sha256: str
    shape: tuple[int, ...]
    affine: tuple[tuple[float, ...], ...]

    @classmethod
    def of(cls, scan: Volume) -> ScanIdentity:
        """The same for any file format and number type, and in Slicer, which reverses a left-handed scan's slices."""
        scan = Orientation((0, 1, 2), () if scan.grid.is_right_handed else (0,)).turn(scan)
        digest = hashlib.sha256()
        for plane in scan.array:
            values = np.rint(np.nan_to_num(plane, nan=AIR_HU)).clip(-32768, 32767) if plane.dtype.kind == "f" else plane
            digest.update(np.ascontiguousarray(values, "<i2").data)
        return cls(digest.hexdigest(), scan.grid.shape, tuple(map(tuple, scan.grid.affine.tolist())))

    @property
    def grid(self) -> Grid:
        return Grid(self.shape, np.array(self.affine))

    @property
    def code(self) -> str:
        """Names the scan in reports, and reveals nothing of the patient."""
        return self.voxels_sha256[:12]

    def matches(self, other: ScanIdentity) -> bool:
        return self.voxels_sha256 == other.voxels_sha256 and self.grid.matches(other.grid)
