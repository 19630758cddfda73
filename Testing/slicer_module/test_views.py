"""What the slice views show, and under which scan."""

import numpy as np
import pytest
import slicer.util

from COVIDSegLib.scene.volumes import volume_of, world_points
from COVIDSegLogic.imaging.volume import Grid
from COVIDSegLogic.io.nrrd import write_nrrd

from ..desktop.scene import load_volume, save_and_reopen, tilt, view, voxels
from ..desktop.widgets import brush

STROKE = np.s_[24:26, 80:86, 50:56]


def centre_of(name):
    return slicer.util.arrayFromVTKMatrix(view(name)[0].GetSliceToRAS())[:3, 3]


def is_drawn_in(node, name):
    return bool(node.GetDisplayNode().GetVisibility(view(name)[0].GetID()))


def test_a_second_ct_takes_over_the_panel_and_the_first_comes_back_with_its_outlines(desk, chest, real_ct):
    node, table = desk.segment(chest), desk.table()
    desk.ui.uncertaintyBox.checked = True
    second = load_volume(real_ct)
    desk.wait()
    assert (desk.ui.volumeSelector.currentNode(), desk.table()) == (second, [])
    assert not is_drawn_in(node, "Red")
    assert view("Red")[1].GetForegroundVolumeID() is None
    desk.ui.volumeSelector.setCurrentNode(chest)
    desk.wait(lambda: desk.session.measurements)
    assert (view("Red")[1].GetBackgroundVolumeID(), desk.table()) == (chest.GetID(), table)
    assert is_drawn_in(node, "Red")


def test_side_by_side_the_outlines_lie_on_their_own_scan_only(desk, chest, real_ct):
    node = desk.segment(chest)
    view("Green")[1].SetBackgroundVolumeID(load_volume(real_ct, show=False).GetID())
    desk.wait()
    assert desk.session.volume is chest
    assert (is_drawn_in(node, "Red"), is_drawn_in(node, "Green")) == (True, False)


def test_from_another_module_the_outlines_leave_a_second_ct_and_the_views_are_left_alone(desk, scene, chest, real_ct):
    node = desk.segment(chest)
    desk.module.exit()
    second = load_volume(real_ct)
    desk.wait()
    assert not is_drawn_in(node, "Red")
    scene.RemoveNode(chest)
    view("Red")[1].SetBackgroundVolumeID(None)
    desk.wait()
    assert view("Red")[1].GetBackgroundVolumeID() is None
    desk.module.enter()
    desk.wait()
    assert desk.session.volume is second


def test_each_worklist_case_fills_the_views_and_segmenting_again_keeps_the_readers_place(
    desk, phantom, choose_folder, tmp_path
):
    scan = phantom[0]
    for name, height in (("first", 900), ("second", -1400)):
        affine = scan.grid.affine.copy()
        affine[2, 3] = height
        write_nrrd(tmp_path / f"{name}.nrrd", Grid(scan.grid.shape, affine), [scan.array])
    choose_folder(tmp_path)
    for button in ("openFolderButton", "nextButton"):
        desk.press(button)
        volume = desk.session.volume
        (middle,) = world_points(volume, volume_of(volume).grid, [np.divide(scan.grid.shape, 2)])
        assert centre_of("Red") == pytest.approx(middle, abs=scan.grid.spacing[0] + 1)
    view("Red")[0].JumpSliceByCentering(*(place := middle + 30))
    desk.segment()
    assert centre_of("Red") == pytest.approx(place)


@pytest.mark.parametrize("then", ["put the brush down", "save the scene", "leave the module"])
def test_a_tilted_scan_is_shown_straight_while_a_brush_is_held(desk, scene, chest, tmp_path, then):
    transform_id = tilt(chest).GetID()
    node = desk.segment(chest)
    desk.press("editButton")
    volumes, measurements = scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode"), desk.session.measurements
    desk.ui.editor.setActiveEffectByName("Paint")
    desk.wait()
    shown = scene.GetNodeByID(view("Red")[1].GetBackgroundVolumeID())
    assert (shown.GetTransformNodeID(), node.GetTransformNodeID()) == (None, None)
    assert (desk.session.volume, chest.GetTransformNodeID()) == (chest, transform_id)
    desk.segment()
    assert (node.GetTransformNodeID(), desk.session.measurements) == (None, measurements)
    brush(desk.ui.editor, "consolidation", STROKE, put_down=then == "put the brush down")
    if then == "save the scene":
        save_and_reopen(scene, tmp_path / "scene.mrb")
    elif then == "leave the module":
        desk.module.exit()
    desk.wait(lambda: desk.session.measurements)
    node, chest = desk.session.case.node, desk.session.volume
    assert node.GetTransformNodeID() == chest.GetTransformNodeID() is not None
    assert view("Red")[1].GetBackgroundVolumeID() == chest.GetID()
    assert scene.GetNumberOfNodesByClass("vtkMRMLVolumeNode") == volumes
    assert voxels(node, "consolidation", chest)[STROKE].all()
