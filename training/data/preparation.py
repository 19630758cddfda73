"""Turn a scan and its labels into what the loop reads."""

import numpy as np

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.preprocessing import WorkingGrid
from COVIDSegLogic.inference.resampling import resample
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.model.card import OUTPUTS, Preprocessing

from .lung_rule import rule_derived_lungs
from .prepared import CERTAIN, UNKNOWN, PreparedCase


def prepare(patient: str, scan: Volume, labels: Labels, preprocessing: Preprocessing, lung_rule: bool) -> PreparedCase:
    """Targets come in the order of OUTPUTS. With `lung_rule`, slices without lung labels get rule-derived ones."""
    orientation = Orientation.of(scan.grid)
    working = WorkingGrid(orientation.turn(scan), preprocessing, CPU)

    def share(mask: Array) -> Array:
        if not mask.any():
            return np.zeros(working.shape, np.float32)
        return resample(orientation.turn_array(mask.view(np.uint8)), working.from_scan, CPU).numpy()

    hu = working.image().numpy()
    lesion_unlabelled = labels.lesion == UNLABELLED
    lesion = share((labels.lesion > 0) & ~lesion_unlabelled)
    lesion_known = share(lesion_unlabelled) < 0.01

    lungs = np.maximum(share(labels.lungs > 0), lesion)
    lungs_known = (share(labels.lungs == UNLABELLED) < 0.01) & bool(labels.lungs.any())
    if lung_rule and not lungs_known.all():
        derived, trusted = rule_derived_lungs(hu, lesion > 0.5, float(working.spacing[1:].prod()))
        lungs = np.where(lungs_known, lungs, derived)
        # Without lesion labels, what the rule leaves out may be diseased lung.
        lungs_known |= trusted & (lesion_known | derived & ~lesion_known.any())

    dense = share(labels.lesion == Kind.CONSOLIDATION.label)
    classified = dense + share(labels.lesion == Kind.GROUND_GLASS.label)
    targets = {
        "lesion": _coded(lesion, lesion_known),
        "lung": _coded(lungs, lungs_known),
        "consolidation": _coded(dense / np.maximum(classified, 1e-3), classified > 0.25),
    }
    stacked = np.stack([targets[name] for name in OUTPUTS])
    return PreparedCase(patient, np.rint(hu).astype(np.int16), stacked, float(working.spacing[0]))


def _coded(share: Array, known: Array) -> Array:
    return np.where(known, np.rint(share.clip(0, 1) * CERTAIN).astype(np.uint8), np.uint8(UNKNOWN))
