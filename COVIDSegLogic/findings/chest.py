"""Labels made ready for counting by place."""

import numpy as np

from ..imaging.boxes import Array, box_round
from ..imaging.volume import Volume
from ..masks.adjoining import with_adjoining_lesions
from ..masks.labels import UNLABELLED, Labels
from ..masks.posture import anatomical_orientation
from ..support.threads import by_slice


class Chest:
    """Lying on its back and cropped to the labels. As in the totals, a lesion beside a lung counts as in it."""

    def __init__(self, scan: Volume, labels: Labels, voxel_mm3: Array | float | None = None) -> None:
        lungs = labels.lungs if labels.lungs.max() < UNLABELLED else np.zeros_like(labels.lungs)
        box = box_round(lungs, labels.lesion)
        lungs = with_adjoining_lesions(labels.lesion[box], lungs[box], labels.grid.spacing)
        by_slice = np.broadcast_to(labels.grid.voxel_mm3 if voxel_mm3 is None else voxel_mm3, len(labels.lungs)) / 1000
        orientation = anatomical_orientation(labels)
        self.grid = orientation.turn_grid(labels.grid.cropped(box))
        self.lungs, self.lesion = (
            np.ascontiguousarray(orientation.turn_array(one)) for one in (lungs, labels.lesion[box])
        )
        self.hu = orientation.turn_array(scan.array[box])
        self.cm3 = orientation.turn_array(np.broadcast_to(by_slice[:, None, None], labels.grid.shape)[box])

    def cm3_by_code(self, codes: Array, count: int) -> Array:
        """For each code below `count`, the clear and the diseased lung that has it."""

        def in_slice(index: int) -> Array:
            inside = self.lungs[index] > 0
            cells = 2 * codes[index] + (self.lesion[index] > 0)
            return np.bincount(cells[inside], self.cm3[index][inside], 2 * count)

        return np.asarray(np.sum(by_slice(in_slice, len(codes)), axis=0, dtype=float).reshape(-1, 2))
