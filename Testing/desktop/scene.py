"""A real MRML scene, set up as the application sets up its own."""

import tempfile
import types
from pathlib import Path

import slicer
import slicer.util

LOGICS = {
    "Volumes": slicer.vtkSlicerVolumesLogic,
    "Segmentations": slicer.vtkSlicerSegmentationsModuleLogic,
    "SubjectHierarchy": slicer.vtkSlicerSubjectHierarchyModuleLogic,
    "Transforms": slicer.vtkSlicerTransformLogic,
    "Data": slicer.vtkSlicerDataModuleLogic,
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
    for class_name in ("vtkMRMLSliceNode", "vtkMRMLSliceCompositeNode"):
        view = scene.CreateNodeByClass(class_name)
        view.UnRegister(None)
        view.SetLayoutName("Red")
        scene.AddNode(view)
    scene.GetFirstNodeByClass("vtkMRMLSliceNode").SetOrientationToAxial()
    return scene


def load_volume(path):
    return slicer.modules.volumes.logic().AddArchetypeVolume(str(path), "CT", 0)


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
