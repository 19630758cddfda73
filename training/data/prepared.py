"""Cases as the loop reads them: arrays on the working grid, mapped from disk so that memory stays bounded."""

import mmap
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import IO

import numpy as np

from COVIDSegLogic.imaging.boxes import Array

CERTAIN = 254
UNKNOWN = 255
_CENTRES = 4096
_ALIGNMENT = 8


@dataclass(eq=False)
class PreparedCase:
    patient: str
    hu: Array
    targets: Array
    """(class, slice, row, column): the share of each voxel, from 0 to CERTAIN, or UNKNOWN."""
    step_mm: float

    @cached_property
    def is_labelled(self) -> bool:
        return bool((self.targets[0] != UNKNOWN).any())

    @cached_property
    def centres(self) -> list[Array]:
        """For each class, an even sample of the flat indices of its voxels."""
        found = (np.flatnonzero((target > CERTAIN // 2) & (target != UNKNOWN)) for target in self.targets)
        return [indices[:: max(1, len(indices) // _CENTRES)].copy() for indices in found]


def spool(case: PreparedCase, file: IO[bytes]) -> None:
    """Move the arrays to the end of `file`. Until `map_spooled`, only their shapes are kept."""
    for array in (case.hu, case.targets):
        file.write(np.ascontiguousarray(array).data)
        file.write(bytes(-file.tell() % _ALIGNMENT))
    case.hu, case.targets = (np.broadcast_to(array.flat[0], array.shape) for array in (case.hu, case.targets))


def map_spooled(cases: Sequence[PreparedCase], file: IO[bytes]) -> None:
    """One mapping holds every case, as each mapping takes one of the process's few file handles."""
    file.flush()
    mapping, offset = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ), 0

    def take(like: Array) -> Array:
        nonlocal offset
        array = np.frombuffer(mapping, like.dtype, like.size, offset).reshape(like.shape)
        offset += array.nbytes + -array.nbytes % _ALIGNMENT
        return array

    for case in cases:
        case.hu, case.targets = take(case.hu), take(case.targets)
