"""Send a volume node to the worker, and put the answer in the scene."""

import dataclasses
from typing import Any

from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.model.catalogue import find_model
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.worker.answers import Segmented
from COVIDSegLogic.worker.client import Job

from ..scene.case import Case, case_of, in_scene
from ..scene.display import show_case
from ..scene.drafts import is_probabilities
from ..scene.volumes import patient_grid, volume_of, voxel_volumes
from .worker import shared_worker


def segmenting_job(volume_node: Any, segmentation_node: Any, model: str, device: str, *, replace_signed: bool) -> Job:
    """Its result is the case and what to tell the user. Nothing is added to the scene until it succeeds."""
    scan = volume_of(volume_node)
    if is_probabilities(volume_node):
        raise COVIDSegError("That volume holds a model's probabilities. Choose the chest CT.")
    voxel_volumes(volume_node, scan.grid)
    if segmentation_node:
        case_of(segmentation_node).check_fits(volume_node)
        if not replace_signed and case_of(segmentation_node).is_signed():
            raise COVIDSegError("This mask has been signed off. To redraw it all the same, pass replace_signed=True.")
    record = case_of(segmentation_node).review_text if segmentation_node else ""
    scalars = volume_node.GetImageData().GetPointData().GetScalars()
    version = scalars.GetMTime()

    def finish(answer: Segmented) -> tuple[Case, list[str]]:
        if not in_scene(volume_node) or (segmentation_node and not in_scene(segmentation_node)):
            raise COVIDSegError("The volume or its segmentation was removed during the run.")
        now = volume_node.GetImageData().GetPointData().GetScalars()
        if now is not scalars or now.GetMTime() != version or not volume_of(volume_node).grid.matches(scan.grid):
            raise COVIDSegError("The volume changed during the run. Segment it again.")
        case = case_of(segmentation_node or new_segmentation(volume_node))
        if case.review_text != record and case.is_signed():
            raise COVIDSegError("The mask was signed off during the run, so it stays as it is.")
        case.attach(volume_node)
        case.take(dataclasses.replace(answer.draft, grid=scan.grid))
        show_case(case, set_window=not segmentation_node)
        return case, [f"Segmented on the {'CPU' if answer.device == 'cpu' else 'GPU'}.", *answer.notices]

    sent = Volume(scan.array, patient_grid(volume_node, scan.grid))
    return Job("segment", {"scan": sent, "model": find_model(model), "device": device}, finish)


def new_segmentation(volume_node: Any) -> Any:
    # Not named after the volume: Slicer names files after nodes, and volumes are often named after patients.
    scene = volume_node.GetScene()
    return scene.AddNewNodeByClass("vtkMRMLSegmentationNode", scene.GenerateUniqueName("COVIDSeg"))


def warm_up(model: str) -> None:
    """Have torch and the model loaded by the time of the first click."""
    shared_worker().submit(Job("warm_up", {"model": find_model(model)}))
