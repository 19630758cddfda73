import dataclasses

import numpy as np
import pytest
import vtk

from COVIDSegLib.scene.labelmaps import labelmap_volume
from COVIDSegLib.scene.snapshot import Snapshot
from COVIDSegLogic.imaging.boxes import copied_into_box, full_box

from ..desktop.scene import lesion_voxels, voxels
from ..desktop.widgets import brush
from .test_refining import IN_CONSOLIDATION, LONE_LESION, point_at, press_key

ROUND_LONE_LESION = [(25, 68, 126), (25, 68, 158), (25, 104, 158), (25, 104, 126)]
IN_CLEAR_LUNG = (24, 83, 53)


def placing(scene):
    return scene.GetNodeByID(scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode").GetActivePlaceNodeID())


def hover(desk, voxel):
    desk.session.scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS(point_at(desk, voxel))
    desk.wait()


def overlaid(desk, segment_id="1"):
    overlay = next((one for one in desk.session.scene.GetNodes() if one.GetName() == "COVIDSeg overlay"), None)
    grid = desk.session.case.grid
    if not (segment := overlay and overlay.GetSegmentation().GetSegment(segment_id)):
        return np.zeros(grid.shape, bool)
    shown = labelmap_volume(segment.GetRepresentation("Binary labelmap"))
    return copied_into_box(shown.array == segment.GetLabelValue(), shown.grid.box_in(grid), full_box(grid.shape))


def click_with(desk, button, voxel):
    desk.press(button)
    placing(desk.session.scene).AddControlPointWorld(point_at(desk, voxel))
    desk.wait()
    desk.press(button)


def loop_with(desk, button, corners):
    desk.press(button)
    for corner in corners:
        placing(desk.session.scene).AddControlPointWorld(point_at(desk, corner))
    desk.session.scene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode").SwitchToViewTransformMode()
    desk.wait()


def erase(desk, box):
    desk.press("eraserButton")
    brush(desk.ui.editor, desk.ui.editor.currentSegmentID(), box, "Erase", put_down=False)
    desk.wait()
    desk.press("eraserButton")


@pytest.mark.usefixtures("node")
def test_the_preview_is_what_the_click_takes_and_the_keys_resize_it(desk, scene, chest):
    before, nodes = lesion_voxels(desk.session.case.node, chest), scene.GetNumberOfNodes()
    desk.press("removeButton")
    hover(desk, LONE_LESION)
    whole = overlaid(desk)
    assert f"{whole.sum() * desk.session.case.grid.voxel_mm3 / 1000:.1f} cm³" in desk.ui.statusLabel.text
    for _ in range(2):
        press_key(desk, "-")
    smaller = overlaid(desk)
    assert 0 < smaller.sum() < whole.sum() / 2
    assert desk.ui.sensitivitySlider.value == 50
    assert np.array_equal(lesion_voxels(desk.session.case.node, chest), before)
    placing(scene).AddControlPointWorld(point_at(desk, np.add(LONE_LESION, (0, 0, 1))))
    desk.wait()
    assert np.array_equal(lesion_voxels(desk.session.case.node, chest), before & ~smaller)
    assert not overlaid(desk).any()
    desk.press("removeButton")
    assert scene.GetNumberOfNodes() == nodes


@pytest.mark.usefixtures("node")
def test_the_wheel_resizes_the_preview_only_with_shift(desk, monkeypatch):
    def turn(event, *, shift):
        view.SetShiftKey(shift)
        view.InvokeEvent(event)
        desk.wait()
        return overlaid(desk).sum()

    view = vtk.vtkGenericRenderWindowInteractor()
    view.SetInteractorStyle(None)
    monkeypatch.setattr("COVIDSegLib.panel.wheel.slice_interactors", lambda: [view])
    desk.press("removeButton")
    hover(desk, LONE_LESION)
    whole = overlaid(desk).sum()
    assert turn("MouseWheelBackwardEvent", shift=False) == whole
    assert 0 < turn("MouseWheelBackwardEvent", shift=True) < whole
    assert turn("MouseWheelForwardEvent", shift=True) == whole
    desk.press("removeButton")
    assert not view.HasObserver("MouseWheelForwardEvent")


ACTIONS = {
    "remove on slice": lambda desk: press_key(desk, "S", LONE_LESION),
    "remove above": lambda desk: click_with(desk, "aboveButton", (20, 90, 90)),
    "remove below": lambda desk: click_with(desk, "belowButton", (20, 90, 90)),
    "remove in a loop": lambda desk: loop_with(desk, "removeLoopButton", ROUND_LONE_LESION),
    "erase": lambda desk: erase(desk, IN_CONSOLIDATION),
    "remove": lambda desk: press_key(desk, "D", LONE_LESION),
}


@pytest.mark.parametrize("on_lungs", [False, True])
def test_each_tool_is_one_undo_step_and_survives_segment(desk, chest, node, on_lungs):
    def state():
        return np.stack(
            [lesion_voxels(node, chest), voxels(node, "left-lung", chest) | voxels(node, "right-lung", chest)]
        )

    draft, table = state(), desk.table()
    if on_lungs:
        press_key(desk, "L")
    for name, action in ACTIONS.items():
        action(desk)
        assert not desk.session.failed, (name, desk.session.message)
        edited = state()
        assert (edited <= draft).all(), name
        assert (edited != draft).any(axis=(1, 2, 3)).tolist() == [True, on_lungs], name
        assert (edited[0] <= edited[1]).all(), name
        assert desk.session.measurements == desk.session.case.measure(), name
        desk.ui.editor.undo()
        desk.wait()
        assert (np.array_equal(state(), draft), desk.table()) == (True, table), name
        desk.ui.editor.redo()
        desk.wait()
        desk.segment()
        assert np.array_equal(state(), edited), name
        desk.session.edit(lambda case: case.start_over())


def test_the_eraser_takes_both_classes_in_one_stroke(desk, chest, node):
    across = np.s_[14:18, 100:140, 30:150]
    assert all(voxels(node, name, chest)[across].any() for name in ("ground-glass", "consolidation"))
    lung = voxels(node, "left-lung", chest)
    erase(desk, across)
    assert not lesion_voxels(node, chest)[across].any()
    assert np.array_equal(voxels(node, "left-lung", chest), lung)
    brush(desk.ui.editor, "ground-glass", IN_CONSOLIDATION)
    desk.wait()
    assert voxels(node, "ground-glass", chest)[IN_CONSOLIDATION].all()


def test_a_loop_and_a_click_put_back_a_lesion_and_lung_that_the_model_missed(desk, chest, node):
    lesion, lung, draft = (
        lesion_voxels(node, chest),
        voxels(node, "right-lung", chest),
        desk.session.case.revision.draft,
    )
    packed, near_lesion, gap = draft.packed.copy(), np.zeros_like(lung), np.zeros_like(lung)
    near_lesion[20:31, 65:105, 128:160] = gap[22:28, 70:95, 40:65] = True
    packed[near_lesion[draft.box]] &= 0xFF
    packed[gap[draft.box]] &= 0xFFFC
    source = dataclasses.replace(draft.source, model_hash="spoiled")
    desk.session.edit(lambda case: case.take(dataclasses.replace(draft, packed=packed, source=source)))
    loop_with(desk, "addLoopButton", ROUND_LONE_LESION)
    assert lesion_voxels(node, chest)[near_lesion & lesion].mean() > 0.8
    assert lesion_voxels(node, chest)[near_lesion].sum() < 1.6 * lesion[near_lesion].sum()
    press_key(desk, "L")
    press_key(desk, "A", IN_CLEAR_LUNG)
    assert voxels(node, "right-lung", chest)[gap & lung].mean() > 0.9
    assert voxels(node, "right-lung", chest).sum() < 1.01 * lung.sum()


@pytest.mark.usefixtures("node")
def test_a_loop_that_is_cancelled_or_leaves_its_slice_changes_nothing(desk):
    table = desk.table()
    loop_with(desk, "removeLoopButton", ROUND_LONE_LESION[:2])
    loop_with(desk, "removeLoopButton", [(15, 68, 126), *ROUND_LONE_LESION[1:]])
    assert "on one slice" in desk.ui.statusLabel.text
    assert desk.table() == table


@pytest.mark.usefixtures("node")
def test_the_slider_shows_the_volume_that_it_will_give_while_it_is_dragged(desk):
    press_key(desk, "D", LONE_LESION)
    slider, before = desk.ui.sensitivitySlider, desk.lesion_cm3
    assert desk.ui.sensitivityLabel.text == f"50 · {before} cm³"
    slider.sliderDown, slider.sliderPosition = True, 90
    desk.wait()
    foretold = desk.ui.sensitivityLabel.text
    assert desk.lesion_cm3 == before
    slider.sliderDown = False
    desk.wait()
    assert before < desk.lesion_cm3
    assert foretold == desk.ui.sensitivityLabel.text == f"90 · {desk.lesion_cm3} cm³"


def test_a_save_leaves_out_what_a_deleted_segment_left_in_the_labelmap(desk, node):
    case = desk.session.case
    assert Snapshot(case).labels().digest() == case.read().digest()
    node.GetSegmentation().GetSegment("ground-glass").SetLabelValue(9)
    assert Snapshot(case).labels().digest() == case.read().digest()
    node.GetSegmentation().RemoveSegment("ground-glass")
    assert Snapshot(case).labels().digest() == case.read().digest()
