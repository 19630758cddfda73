import json
import os
import signal
import subprocess
import sys
import types

import nrrd
import numpy as np
import pytest
import slicer
import slicer.util
import vtk
from scipy.spatial.transform import Rotation

import COVIDSegLib
import COVIDSegLogic as engine
from COVIDSegLib.session.worker import shared_worker
from COVIDSegLogic.imaging.volume import Grid
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.support.errors import COVIDSegError

from ..desktop.scene import lesion_voxels, load_segmentation, load_volume, save_and_reopen, voxels
from ..real_data import ROOT


def rigid(degrees, shift):
    matrix = np.eye(4)
    matrix[:3, :3], matrix[:3, 3] = Rotation.from_euler("xyz", degrees, degrees=True).as_matrix(), shift
    return matrix


def put_under(scene, node, matrix):
    transform = scene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())


def assert_equal_to_command_line(desk, folder):
    volume, node = desk.session.volume, desk.session.case.node
    layers, _ = nrrd.read(str(folder / "segmentation.seg.nrrd"), index_order="C")
    for name, layer, value in (
        ("ground-glass", 0, 1),
        ("consolidation", 0, 2),
        ("left-lung", 1, 1),
        ("right-lung", 1, 2),
        ("right-middle-lobe", 2, 4),
    ):
        assert np.array_equal(voxels(node, name, volume), layers[..., layer] == value), name
    expected = json.loads((folder / "measurements.json").read_text())
    assert expected["lesion_cm3"] > 50
    assert desk.table()[0][1:] == [
        f"{part['lesion_cm3']:.1f}" for part in (expected, expected["right"], expected["left"])
    ]
    measured = COVIDSegLib.measure_segmentation(node)
    assert measured.keys() == expected.keys()
    assert measured["model"] == expected.pop("model")
    for name, lobe in expected.pop("lobes").items():
        assert measured.lobes[name] == pytest.approx(lobe, rel=1e-6)
    for key, value in expected.items():
        assert measured[key] == (pytest.approx(value, rel=1e-6) if isinstance(value, float | dict | list) else value)


@pytest.mark.parametrize("oblique", [False, True], ids=["upright", "oblique under a transform"])
def test_segment_gives_the_command_lines_result_also_after_reopening(
    desk, scene, real_ct, real_scan, covidseg, tmp_path, oblique
):
    path = real_ct
    if oblique:
        path = tmp_path / "oblique.nrrd"
        write_nrrd(
            path,
            Grid(real_scan.grid.shape, rigid([9, -12, 15], [-140, 33, 900]) @ real_scan.grid.affine),
            [real_scan.array],
        )
    covidseg("segment", path, "-o", tmp_path / "out", "--device", "cpu")
    volume = load_volume(path)
    if oblique:
        put_under(scene, volume, rigid([40, 10, -70], [5, 60, -20]))
    desk.ui.deviceSelector.currentText = "CPU"
    node = desk.segment(volume)
    assert node.GetTransformNodeID() == volume.GetTransformNodeID()
    assert (volume.GetDisplayNode().GetWindow(), volume.GetDisplayNode().GetLevel()) == (1500, -600)
    assert_equal_to_command_line(desk, tmp_path / "out")
    save_and_reopen(scene, tmp_path / "scene.mrb")
    desk.wait(lambda: desk.session.measurements)
    assert_equal_to_command_line(desk, tmp_path / "out")
    assert desk.ui.sensitivitySlider.enabled


def test_slicer_reads_the_command_lines_file(scene, phantom_file, covidseg, tmp_path):
    covidseg("segment", phantom_file, "-o", tmp_path)
    node = load_segmentation(tmp_path / "segmentation.seg.nrrd")
    segments = [node.GetSegmentation().GetNthSegment(index) for index in range(4)]
    assert [segment.GetName() for segment in segments] == ["Ground-glass", "Consolidation", "Left lung", "Right lung"]
    assert all(segment.GetTerminology().count("~") == 6 for segment in segments)
    expected = json.loads((tmp_path / "measurements.json").read_text())
    assert COVIDSegLib.measure_segmentation(node)["lesion_cm3"] == pytest.approx(expected["lesion_cm3"])


def test_the_self_test_passes(scene):
    from COVIDSeg import COVIDSeg, COVIDSegTest

    module = COVIDSeg(types.SimpleNamespace(path=str(ROOT / "COVIDSegExtension" / "COVIDSeg.py")))
    assert not module.parent.icon.isNull()
    COVIDSegTest().runTest()


def test_the_console_calls_need_neither_qt_nor_torch(phantom_file):
    script = """
import sys
from Testing.desktop.scene import load_volume, start_scene
start_scene()
sys.path.append("COVIDSegExtension")
import COVIDSegLib
node = COVIDSegLib.segment_volume(load_volume(sys.argv[1]))
assert COVIDSegLib.measure_segmentation(node)["lesion_cm3"] > 0
assert not {"torch", "qt", "PySide6"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script, phantom_file], cwd=ROOT, check=True)


def test_a_scaling_transform_scales_the_volume(scene, chest):
    node = COVIDSegLib.segment_volume(chest)
    before = COVIDSegLib.measure_segmentation(node)["lesion_cm3"]
    put_under(scene, chest, np.diag([1, 1, 1.5, 1]))
    assert COVIDSegLib.measure_segmentation(node)["lesion_cm3"] == pytest.approx(1.5 * before)


def test_uneven_slices_are_measured_where_their_transform_puts_them(scene, chest, phantom):
    count, step = len(phantom[0].array), phantom[0].grid.spacing[0]
    steps = np.where(np.arange(count) < 17, step, 2 * step)
    heights = np.cumsum(steps) - step
    field = vtk.vtkImageData()
    field.SetOrigin(-400, -400, 0)
    field.SetSpacing(400, 400, step)
    field.SetDimensions(2, 2, count)
    field.AllocateScalars(vtk.VTK_DOUBLE, 3)
    shifts = vtk.util.numpy_support.vtk_to_numpy(field.GetPointData().GetScalars()).reshape(count, 4, 3)
    shifts[:] = 0
    shifts[..., 2] = (heights - np.arange(count) * step)[:, None]
    warp = slicer.vtkOrientedGridTransform()
    warp.SetDisplacementGridData(field)
    transform = scene.AddNewNodeByClass("vtkMRMLGridTransformNode")
    transform.SetAndObserveTransformToParent(warp)
    chest.SetAndObserveTransformNodeID(transform.GetID())
    node = COVIDSegLib.segment_volume(chest)
    areas = lesion_voxels(node, chest).sum(axis=(1, 2)) * phantom[0].grid.spacing[1:].prod()
    assert COVIDSegLib.measure_segmentation(node)["lesion_cm3"] == pytest.approx(areas @ np.gradient(heights) / 1000)


def test_a_volume_that_is_not_a_ct_gets_a_reason_and_no_nodes(desk, scene, chest):
    slicer.util.updateVolumeFromArray(chest, slicer.util.arrayFromVolume(chest) + 1100)
    desk.press("segmentButton")
    assert "not Hounsfield units" in desk.ui.statusLabel.text
    assert desk.table() == []
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0
    with pytest.raises(COVIDSegError, match="not Hounsfield units"):
        COVIDSegLib.segment_volume(chest)


def test_cancel_leaves_nothing_and_the_next_run_works(desk, scene, chest):
    desk.press("segmentButton", wait=False)
    assert not desk.ui.segmentButton.enabled
    desk.press("cancelButton")
    assert desk.ui.statusLabel.text == "Cancelled."
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 0
    desk.segment()
    assert scene.GetNumberOfNodesByClass("vtkMRMLSegmentationNode") == 1


def test_cancel_ends_a_worker_that_hangs(desk, chest):
    desk.segment()
    hung = shared_worker().pid
    desk.press("segmentButton", wait=False)
    os.kill(hung, signal.SIGSTOP)
    desk.press("cancelButton")
    desk.segment()
    assert shared_worker().pid != hung


def test_a_killed_worker_never_shows_the_old_mask_as_new(desk, chest):
    desk.segment()
    before, warm = desk.table(), shared_worker().pid
    desk.segment()
    assert shared_worker().pid == warm
    desk.press("segmentButton", wait=False)
    os.kill(warm, signal.SIGKILL)
    desk.wait()
    assert "from before this run" in desk.ui.statusLabel.text
    desk.segment()
    assert desk.table() == before


@pytest.mark.parametrize("event", ["close", "delete", "switch"])
def test_a_run_whose_volume_goes_away_leaves_no_result(desk, scene, chest, phantom_file, event):
    other = load_volume(phantom_file, show=False)
    desk.press("segmentButton", wait=False)
    {
        "close": lambda: scene.Clear(0),
        "delete": lambda: scene.RemoveNode(chest),
        "switch": lambda: desk.ui.volumeSelector.setCurrentNode(other),
    }[event]()
    desk.wait()
    COVIDSegLib.segment_volume(last := load_volume(phantom_file))
    assert [
        node.GetNodeReference("referenceImageGeometryRef") for node in scene.GetNodesByClass("vtkMRMLSegmentationNode")
    ] == [last]


def test_a_segmentation_is_not_redrawn_from_another_scan(scene, chest, real_ct):
    node = COVIDSegLib.segment_volume(chest)
    with pytest.raises(COVIDSegError, match="belongs to another volume"):
        COVIDSegLib.segment_volume(load_volume(real_ct), node)


def test_a_python_that_cannot_run_the_worker_is_named(desk, chest, tmp_path):
    noisy = tmp_path / "python"
    noisy.write_text("#!/bin/sh\nprintf '\\377\\376\\n'; printf '\\377 no torch here\\n' >&2; exit 3\n")
    noisy.chmod(0o755)
    for path, expected in ((tmp_path / "absent", "absent"), (noisy, "no torch here")):
        desk.set_python(path)
        desk.press("segmentButton")
        assert expected in desk.ui.statusLabel.text
    desk.set_python("")
    desk.segment()


def test_labels_outside_the_scan_and_impossible_lungs_are_refused_as_on_the_command_line(
    scene, chest, phantom, tmp_path
):
    scan, truth = phantom
    write_seg_nrrd(tmp_path / "labels.seg.nrrd", truth)
    write_nrrd(tmp_path / "half.nrrd", (half := scan.cropped(np.s_[0:17, 0:180, 0:180])).grid, [half.array])
    node = load_segmentation(tmp_path / "labels.seg.nrrd")
    node.SetReferenceImageGeometryParameterFromVolumeNode(load_volume(tmp_path / "half.nrrd"))
    for attempt in (
        lambda: COVIDSegLib.measure_segmentation(node),
        lambda: engine.measure(half, tmp_path / "labels.seg.nrrd"),
    ):
        with pytest.raises(COVIDSegError, match="cm³ of 'Ground-glass' lies outside the scan"):
            attempt()
    node.SetReferenceImageGeometryParameterFromVolumeNode(chest)
    assert COVIDSegLib.measure_segmentation(node).left == pytest.approx(
        engine.measure(scan, tmp_path / "labels.seg.nrrd").left
    )
    put_under(scene, chest, np.diag([2, 2, 2, 1]))
    with pytest.raises(COVIDSegError, match="No person has lungs"):
        COVIDSegLib.measure_segmentation(node)
