"""COVIDSeg in Slicer. The two calls here are for the Python console, and involve no Qt."""

import importlib.util
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

# In a checkout, Slicer knows only the module's folder, and the engine is beside that.
if importlib.util.find_spec("COVIDSegLogic") is None:
    sys.path.append(str(Path(__file__).resolve().parents[2]))

from COVIDSegLogic.support.locations import RESOURCES

if TYPE_CHECKING:
    from COVIDSegLogic.findings.measurements import Measurements

__all__ = ["RESOURCES", "measure_segmentation", "segment_volume"]


def segment_volume(
    volume_node: Any,
    segmentation_node: Any = None,
    model: str = "default",
    device: str = "auto",
    *,
    replace_signed: bool = False,
) -> Any:
    """Segment a chest CT and return the segmentation node. Given an existing node, keep the edits in it.

    A mask that has been signed off is redrawn only with `replace_signed`.
    """
    from .session.segmenting import segmenting_job
    from .session.worker import shared_worker

    worker = shared_worker()
    job = segmenting_job(volume_node, segmentation_node, model, device, replace_signed=replace_signed)
    case, _ = worker.wait(worker.submit(job))
    return case.node


def measure_segmentation(segmentation_node: Any) -> "Measurements":
    """The figures of measurements.json, for the segmentation as it is now."""
    from .scene.case import case_of

    return case_of(segmentation_node).measure()
