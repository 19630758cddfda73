from functools import partial

import numpy as np
import pytest
import slicer
import slicer.util

import COVIDSegLib
from COVIDSegLib.scene.volumes import volume_of, world_points

from ..desktop.scene import lesion_voxels, load_segmentation, load_volume, save_and_reopen, voxels
from ..desktop.widgets import brush

# Places in the phantom.
HEALTHY = np.s_[24:26, 80:86, 50:56]
IN_LESION = np.s_[16:18, 116:122, 42:48]
IN_CONSOLIDATION = np.s_[14:16, 120:125, 130:135]
FAR_AWAY = np.s_[2:4, 5:10, 5:10]
LONE_LESION = (25, 86, 142)


def stroke(desk, segment_id, box, effect="Paint"):
    brush(desk.ui.editor, segment_id, box, effect)
    desk.wait()
    assert not desk.session.failed, desk.session.message


def point_at(desk, voxel):
    volume = desk.session.volume
    return world_points(volume, volume_of(volume).grid, [voxel])[0]


def press_key(desk, key, voxel=None):
    if voxel:
        desk.session.scene.GetFirstNodeByClass("vtkMRMLCrosshairNode").SetCursorPositionRAS(point_at(desk, voxel))
    shortcut = desk.panel.refine.shortcuts[key]
    assert shortcut.enabled
    shortcut.activated.emit()
    desk.wait()


def test_the_table_follows_paint_undo_and_redo(desk, chest, node, phantom):
    before, lung = desk.table(), voxels(node, "right-lung", chest)
    assert desk.ui.editor.currentSegmentID() == "ground-glass"
    stroke(desk, "ground-glass", HEALTHY)
    painted = desk.table()
    assert desk.lesion_cm3 == pytest.approx(float(before[0][1]) + 72 * phantom[0].grid.voxel_mm3 / 1000, abs=0.11)
    assert np.array_equal(voxels(node, "right-lung", chest), lung)
    for action, expected in (
        (desk.ui.editor.undo, before),
        (desk.ui.editor.redo, painted),
        (desk.ui.editor.undo, before),
    ):
        action()
        desk.wait()
        assert desk.table() == expected


def test_painting_one_class_over_the_other_replaces_it(desk, chest, node):
    stroke(desk, "consolidation", IN_CONSOLIDATION)
    total = desk.lesion_cm3
    stroke(desk, "ground-glass", IN_CONSOLIDATION)
    assert voxels(node, "ground-glass", chest)[IN_CONSOLIDATION].all()
    assert not voxels(node, "consolidation", chest)[IN_CONSOLIDATION].any()
    assert desk.lesion_cm3 == total


def test_paint_beside_a_lung_extends_it_and_paint_far_away_is_pointed_out(desk, chest, node):
    edge = int(np.flatnonzero(voxels(node, "right-lung", chest)[24, 90])[0])
    beside = np.s_[24:25, 88:92, edge - 5 : edge + 1]
    stroke(desk, "consolidation", beside)
    assert voxels(node, "right-lung", chest)[beside].all()
    assert desk.ui.cautionLabel.text == ""
    stroke(desk, "consolidation", FAR_AWAY)
    assert not voxels(node, "right-lung", chest)[FAR_AWAY].any()
    assert "far from both lungs" in desk.ui.cautionLabel.text


def test_an_editor_set_to_overwrite_cuts_no_hole_in_the_lung(desk, chest, node):
    settings = desk.session.scene.GetSingletonNode("COVIDSeg", "vtkMRMLSegmentEditorNode")
    settings.SetOverwriteMode(settings.OverwriteAllSegments)
    stroke(desk, "ground-glass", HEALTHY)
    assert voxels(node, "right-lung", chest)[HEALTHY].all()


def test_the_slider_redraws_without_the_worker_and_is_one_undo_step(desk, chest, node):
    from COVIDSegLib.session.worker import shared_worker

    shared_worker().stop()
    middle = desk.lesion_cm3
    desk.slide(90)
    high = desk.lesion_cm3
    desk.slide(10)
    assert desk.lesion_cm3 < middle < high
    assert shared_worker().pid is None
    desk.ui.editor.undo()
    desk.wait()
    assert (desk.lesion_cm3, desk.ui.sensitivitySlider.value) == (high, 90)
    press_key(desk, "-")
    assert desk.ui.sensitivitySlider.value == 85


def test_what_the_brush_covered_stays_even_where_the_model_agreed(desk, chest, node):
    plane = np.s_[17:18, 90:150, 20:75]
    stroke(desk, "ground-glass", plane)
    desk.slide(5)
    assert voxels(node, "ground-glass", chest)[plane].all()


def assert_edits_hold(desk):
    node, volume = desk.session.case.node, desk.session.volume
    assert voxels(node, "consolidation", volume)[HEALTHY].all()
    assert not lesion_voxels(node, volume)[IN_LESION].any()
    assert not voxels(node, "left-lung", volume)[28:30, 80:90, 115:120].any()


def make_edits(desk):
    stroke(desk, "consolidation", HEALTHY)
    for name in ("ground-glass", "consolidation"):
        stroke(desk, name, IN_LESION, "Erase")
    stroke(desk, "left-lung", np.s_[28:30, 80:90, 115:120], "Erase")


def test_undo_after_segmenting_again_keeps_the_last_stroke(desk, chest, node):
    stroke(desk, "consolidation", HEALTHY)
    desk.segment()
    desk.ui.editor.undo()
    desk.wait()
    assert voxels(node, "consolidation", chest)[HEALTHY].all()


def test_edits_survive_the_slider_new_runs_other_models_undo_and_reopening(
    desk, scene, node, one_class_model, tmp_path
):
    make_edits(desk)
    desk.slide(95)
    assert_edits_hold(desk)
    desk.segment()
    desk.ui.editor.undo()
    desk.wait()
    assert_edits_hold(desk)
    save_and_reopen(scene, tmp_path / "scene.mrb")
    desk.wait(lambda: desk.session.measurements)
    desk.slide(5)
    assert_edits_hold(desk)
    before = desk.table()
    desk.session.model = one_class_model
    assert desk.segment().GetSegmentation().GetSegment("lesion")
    assert_edits_hold(desk)
    desk.ui.editor.undo()
    desk.wait()
    assert desk.table() == before
    desk.slide(50)
    assert_edits_hold(desk)


def test_edits_survive_when_slicer_turns_a_left_handed_scan_round(desk, scene, phantom, tmp_path):
    from COVIDSegLib.scene.volumes import fill_volume
    from COVIDSegLogic.imaging.orientation import Orientation

    volume = scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode")
    fill_volume(volume, Orientation((0, 1, 2), (0,)).turn(phantom[0]))
    desk.segment(volume)
    stroke(desk, "consolidation", np.s_[14:16, 80:86, 50:56])
    before = desk.table()
    save_and_reopen(scene, tmp_path / "scene.mrb")
    desk.wait(lambda: desk.session.measurements)
    desk.slide(20)
    desk.slide(50)
    assert desk.table() == before
    assert desk.session.case.revision.lesion.values.tolist() == [2] * 72


def test_edits_survive_the_loss_of_the_probabilities(desk, scene, node):
    make_edits(desk)
    scene.RemoveNode(desk.session.case.drafts.node)
    desk.session.case.drafts._recent.clear()
    desk.segment()
    desk.slide(95)
    assert_edits_hold(desk)


def test_the_console_keeps_edits_made_in_a_command_line_result(
    scene, chest, phantom_file, covidseg, tmp_path, one_class_model
):
    covidseg("segment", phantom_file, "-o", tmp_path)
    for model in ("default", one_class_model):
        node = load_segmentation(tmp_path / "segmentation.seg.nrrd")
        mask = voxels(node, "ground-glass", chest).astype(np.uint8)
        mask[HEALTHY], mask[IN_LESION] = 1, 0
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask, node, "ground-glass", chest)
        assert COVIDSegLib.segment_volume(chest, node, model) is node
        assert np.array_equal(voxels(node, "ground-glass", chest), mask)


def test_a_segmentation_drawn_from_nothing_is_kept_and_filled_in(scene, chest):
    node = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    for name, box in (("GGO", HEALTHY), ("ggo 2", np.s_[27:29, 80:86, 50:56]), ("Nodule?", IN_LESION)):
        mask = np.zeros(slicer.util.arrayFromVolume(chest).shape, np.uint8)
        mask[box] = 1
        slicer.util.updateSegmentBinaryLabelmapFromArray(
            mask, node, node.GetSegmentation().AddEmptySegment(name, name), chest
        )
    COVIDSegLib.segment_volume(chest, node)
    assert voxels(node, "GGO", chest)[HEALTHY].all()
    assert voxels(node, "GGO", chest)[IN_LESION].any()
    assert voxels(node, "ggo 2", chest).sum() == voxels(node, "Nodule?", chest).sum() == 72
    assert COVIDSegLib.measure_segmentation(node)["not_counted"] == ["Nodule?"]


def test_a_new_segment_over_another_costs_neither_a_voxel(desk, chest, node):
    lesion = lesion_voxels(node, chest)
    node.GetSegmentation().AddEmptySegment("mine", "<b>mine")
    stroke(desk, "mine", IN_LESION)
    desk.segment()
    assert voxels(node, "mine", chest).sum() == 72
    assert np.array_equal(lesion_voxels(node, chest), lesion)
    assert "<b>mine" in desk.ui.cautionLabel.text
    desk.ui.readerEdit.text = "A"
    desk.press("signButton")
    assert "Is the segment '<b>mine' a lesion?" in desk.ui.statusLabel.text


def test_starting_over_needs_confirming(desk, node, monkeypatch):
    draft = desk.table()
    make_edits(desk)
    edited = desk.table()
    for answer, expected in ((False, edited), (True, draft)):
        monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text, answer=answer: answer)
        desk.press("startOverButton")
        assert desk.table() == expected


def test_each_key_is_one_undo_step(desk, chest, node):
    draft = desk.table()
    press_key(desk, "C", LONE_LESION)
    switched = desk.table()
    assert switched[0] == draft[0]
    assert voxels(node, "consolidation", chest)[LONE_LESION]
    press_key(desk, "D", LONE_LESION)
    removed = desk.table()
    assert not lesion_voxels(node, chest)[21:30, 70:100, 130:155].any()
    press_key(desk, "A", LONE_LESION)
    assert desk.lesion_cm3 > float(removed[0][1]) + 5
    for expected in (removed, switched, draft):
        desk.ui.editor.undo()
        desk.wait()
        assert desk.table() == expected


def test_a_tool_button_takes_clicks_in_the_views_and_leaves_no_node(desk, scene, chest, node):
    desk.press("removeButton")
    points = scene.GetNodeByID(scene.GetSingletonNode("Singleton", "vtkMRMLSelectionNode").GetActivePlaceNodeID())
    points.AddControlPointWorld(point_at(desk, LONE_LESION))
    desk.wait()
    assert not lesion_voxels(node, chest)[LONE_LESION]
    points.AddControlPointWorld(point_at(desk, LONE_LESION))
    desk.wait()
    assert "no lesion here" in desk.ui.statusLabel.text
    scene.GetSingletonNode("Singleton", "vtkMRMLInteractionNode").SwitchToViewTransformMode()
    desk.wait()
    assert not desk.ui.removeButton.checked
    assert scene.GetNumberOfNodesByClass("vtkMRMLMarkupsFiducialNode") == 0


def test_doubt_is_visited_largest_first_and_can_be_overlaid(desk, scene, real_ct):
    desk.segment(load_volume(real_ct))
    desk.press("editButton")
    view, layers = scene.GetFirstNodeByClass("vtkMRMLSliceNode"), scene.GetFirstNodeByClass("vtkMRMLSliceCompositeNode")
    sizes, places = [], set()
    for _ in range(3):
        press_key(desk, "N")
        sizes.append(float(desk.ui.statusLabel.text.split()[-2]))
        places.add(tuple(slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, 3]))
    assert sizes == sorted(sizes, reverse=True)
    assert len(places) == 3
    press_key(desk, "U")
    assert layers.GetForegroundVolumeID() == desk.session.case.drafts.node.GetID()
    press_key(desk, "U")
    assert layers.GetForegroundVolumeID() is None


@pytest.mark.parametrize(("effect", "own"), [("Paint", {"-", "="}), ("Draw", {"A", "X"}), ("Scissors", set())])
def test_an_editors_effect_keeps_its_own_keys(desk, node, effect, own):
    desk.ui.editor.setActiveEffectByName(effect)
    desk.wait()
    assert {key for key, shortcut in desk.panel.refine.shortcuts.items() if not shortcut.enabled} == own


def test_keys_are_off_outside_the_module(desk, node):
    desk.module.exit()
    assert not any(shortcut.enabled for shortcut in desk.panel.refine.shortcuts.values())


@pytest.mark.parametrize("seed", range(3))
def test_no_random_sequence_of_actions_loses_an_edit(desk, scene, chest, node, one_class_model, tmp_path, seed):
    random = np.random.default_rng(seed)
    decided = np.full(slicer.util.arrayFromVolume(chest).shape, -1)
    history = []
    for action in random.choice(["paint", "paint", "erase", "slide", "run", "undo", "reopen"], 25):
        before, node = decided.copy(), desk.session.case.node
        corner = random.integers([12, 100, 30], [20, 130, 140])
        box = tuple(map(slice, corner, corner + random.integers(1, [4, 15, 15])))
        present = [
            (value, name)
            for value, name in ((1, "ground-glass"), (2, "consolidation"), (3, "lesion"))
            if node.GetSegmentation().GetSegment(name)
        ]
        value, name = present[random.integers(len(present))]
        held = voxels(node, name, desk.session.volume)[box]
        if action == "paint" and not held.all():
            stroke(desk, name, box)
            decided[box] = value
        elif action == "erase" and held.any():
            stroke(desk, name, box, "Erase")
            decided[box][held] = 0
        elif action == "slide":
            desk.slide((desk.ui.sensitivitySlider.value + int(random.integers(1, 80))) % 90 + 5)
        elif action == "run":
            desk.session.model = str(random.choice(["default", one_class_model]))
            desk.segment()
        elif action == "undo" and history:
            desk.ui.editor.undo()
            desk.wait()
            decided, before = history.pop(), None
        elif action == "reopen":
            save_and_reopen(scene, tmp_path / "scene.mrb")
            desk.wait(lambda: desk.session.measurements)
            history, before = [], None
        else:
            continue
        history += [] if before is None else [before]
        node, volume = desk.session.case.node, desk.session.volume
        shown = np.zeros_like(decided)
        for value, name in ((1, "ground-glass"), (2, "consolidation"), (3, "lesion")):
            if node.GetSegmentation().GetSegment(name):
                shown += value * voxels(node, name, volume)
        assert np.array_equal(shown[decided >= 0], decided[decided >= 0]), action


@pytest.mark.parametrize("copies_early", [True, False])
def test_each_action_is_one_undo_step_whether_or_not_the_reader_paused_after_it(desk, node, monkeypatch, copies_early):
    monkeypatch.setattr("COVIDSegLib.session.session.UNDO_COPY_AFTER_SECONDS", 0 if copies_early else 1000)
    stroke = partial(brush, desk.ui.editor, "consolidation", np.s_[24:26, 80:86, 50:56])
    volumes = [desk.lesion_cm3]
    for action in (partial(desk.slide, 80), partial(desk.slide, 20), stroke, partial(desk.slide, 65)):
        action()
        desk.wait()
        volumes.append(desk.lesion_cm3)
    assert len(set(volumes)) == len(volumes)
    for step, expected in ((desk.ui.editor.undo, volumes[-2::-1]), (desk.ui.editor.redo, volumes[1:])):
        for cm3 in expected:
            step()
            desk.wait()
            assert desk.lesion_cm3 == cm3
