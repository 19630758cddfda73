"""Whole scans as the anatomy network learns from them. It needs only numpy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.support.atomic import replacing_files

CHEST_STEP_MM = 3.0
"""A little finer than the network's voxels, so that resampling twice blurs no more than resampling once."""


@dataclass(frozen=True)
class TrainingChest:
    fingerprint: str
    hu: Array
    shares: Array
    """Of each voxel, from 0 to 255, for the left lung, the right lung and the airway."""


def save_chest(path: Path, chest: TrainingChest) -> None:
    with replacing_files(path.parent) as staging:
        np.savez_compressed(staging / path.name, fingerprint=chest.fingerprint, hu=chest.hu, shares=chest.shares)


def load_chest(path: Path) -> TrainingChest:
    with np.load(path) as stored:
        return TrainingChest(str(stored["fingerprint"]), stored["hu"], stored["shares"])
