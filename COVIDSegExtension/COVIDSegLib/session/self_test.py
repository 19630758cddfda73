"""The module's self-test: the whole path from a volume node through the worker, on a synthetic chest."""

import slicer
import slicer.util

from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.masks.phantom_labels import chest_phantom

from .. import measure_segmentation, segment_volume
from ..scene.volumes import fill_volume


def segment_phantom() -> dict[str, float]:
    """It adds to the scene and clears nothing, so that it costs no open work."""
    scan, truth = chest_phantom()
    volume = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", "Synthetic chest")
    fill_volume(volume, scan)
    node = segment_volume(volume)
    ground_glass, consolidation, left, right = (
        slicer.util.arrayFromSegmentBinaryLabelmap(node, kind.key, volume) > 0
        for kind in (Kind.GROUND_GLASS, Kind.CONSOLIDATION, Kind.LEFT_LUNG, Kind.RIGHT_LUNG)
    )
    lesion = ground_glass | consolidation
    return {
        "lesion_dice": dice(lesion, truth.lesion > 0),
        "left_lung_dice": dice(left, truth.lungs == Kind.LEFT_LUNG.label),
        "right_lung_dice": dice(right, truth.lungs == Kind.RIGHT_LUNG.label),
        "reported_cm3": measure_segmentation(node).lesion_cm3,
        "counted_cm3": float(lesion.sum() * scan.grid.voxel_mm3 / 1000),
    }
