"""A real MRML scene, set up as the application sets up its own."""

import tempfile
import types
from pathlib import Path

import numpy as np
import slicer
import slicer.util
import vtk
from vtk.util import numpy_support

LOGICS = {
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Data": slicer.vtkSlicerDataModuleLogic,
    "Terminologies": slicer.vtkSlicerTerminologiesModuleLogic,
    "Markups": slicer.vtkSlicerMarkupsLogic,
}


def start_scene():
    scene = slicer.mrmlScene = slicer.vtkMRMLScene()
    cache, transfers = slicer.vtkCacheManager(), slicer.vtkDataIOManager()
    cache.SetRemoteCacheDirectory(tempfile.mkdtemp())
    transfers.SetCacheManager(cache)
    scene.SetCacheManager(cache)
    scene.SetDataIOManager(transfers)
    application = slicer.vtkSlicerApplicationLogic()
    application.SetMRMLScene(scene)
    application.SetHomeDirectory(str(Path(slicer.__file__).parent))
    application.SetShareDirectory("share")
    colours = slicer.vtkSlicerColorLogic()
    colours.SetMRMLApplicationLogic(application)
    colours.SetMRMLScene(scene)
    colours.AddDefaultColorNodes()
    application.SetModuleLogic("Colors", colours)
    # Slicer crashes if these are collected.
    slicer.modules = types.SimpleNamespace(kept=(application, colours))
    for name, kind in LOGICS.items():
        # Some names are the library, with the class inside.
        logic = getattr(kind, kind.__name__.rpartition(".")[2], kind)()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        application.SetModuleLogic(name, logic)
        setattr(slicer.modules, name.lower(), types.SimpleNamespace(logic=lambda logic=logic: logic))
    scene.AddNewNodeByClass("vtkMRMLCrosshairNode")
    slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(scene)
    views = vtk.vtkCollection()
    for name, orientation in (("Red", "Axial"), ("Green", "Coronal")):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(application)
        logic.SetMRMLScene(scene)
        logic.AddSliceNode(name).SetDefaultOrientation(orientation)
        logic.GetSliceNode().SetOrientationToDefault()
        logic.ResizeSliceNode(400, 400)
        logic.GetSliceNode().SetMappedInLayout(True)
        views.AddItem(logic)
    application.SetSliceLogics(views)
    return scene


def load_volume(path, show=True):
    """As Add Data does, which puts the volume in every view."""
    volume = slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "CT", 0)
    if show:
        application = slicer.modules.volumes.logic().GetMRMLApplicationLogic()
        application.GetSelectionNode().SetActiveVolumeID(volume.GetID())
        application.PropagateVolumeSelection()
    return volume


def view(name):
    """The slice node, and the node that says which volumes it shows."""
    return [slicer.mrmlScene.GetSingletonNode(name, f"vtkMRMLSlice{kind}Node") for kind in ("", "Composite")]


def tilt(volume, shear=0.3):
    """Under a grid transform, as Slicer puts a series from a tilted gantry."""
    bounds = np.zeros(6)
    volume.GetRASBounds(bounds)
    low, size = bounds[::2] - 100, bounds[1::2] - bounds[::2] + 200
    shifts = vtk.vtkImageData()
    shifts.SetDimensions(2, 2, 2)
    shifts.SetOrigin(low)
    shifts.SetSpacing(size)
    shifts.AllocateScalars(vtk.VTK_DOUBLE, 3)
    array = numpy_support.vtk_to_numpy(shifts.GetPointData().GetScalars()).reshape(2, 2, 2, 3)
    array[:] = 0
    array[:, :, :, 1] = shear * size[2] * np.array([-0.5, 0.5])[:, None, None]
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(shifts)
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    node.SetAndObserveTransformFromParent(warp)
    volume.SetAndObserveTransformNodeID(node.GetID())
    return node


def load_segmentation(path):
    return slicer.modules.segmentations.logic().LoadSegmentationFromFile(str(path))


def save_and_reopen(scene, path):
    assert scene.WriteToMRB(str(path), None, slicer.vtkMRMLMessageCollection())
    scene.Clear(0)
    assert scene.ReadFromMRB(str(path), True, slicer.vtkMRMLMessageCollection())


def voxels(node, segment_id, volume):
    """Through Slicer's own export, not the product's reader."""
    return slicer.util.arrayFromSegmentBinaryLabelmap(node, segment_id, volume) > 0


def lesion_voxels(node, volume):
    present = [name for name in ("ground-glass", "consolidation", "lesion") if node.GetSegmentation().GetSegment(name)]
    return sum(voxels(node, name, volume) for name in present) > 0
