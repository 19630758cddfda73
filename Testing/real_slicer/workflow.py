"""A reader's day, run by Slicer itself. test_workflow.py starts it, with the folder that holds the scans."""

import json
import sys
import traceback
from pathlib import Path

import numpy as np
import qt
import slicer
import slicer.util
from DICOMLib import DICOMUtils

sys.path.append(str(Path(__file__).parent))
from reader import Reader

WORK = Path(sys.argv[1])
# Places in the phantom.
HEALTHY, LONE_LESION = (25, 83, 53), (25, 86, 142)
IN_CONSOLIDATION = (15, 122, 132)
ROUND_LONE_LESION = [(25, 68, 126), (25, 68, 158), (25, 104, 158), (25, 104, 126)]
seen = {}


def load_and_segment(reader):
    assert reader.add_data(WORK / "chest.nii.gz").IsA("vtkMRMLScalarVolumeNode")
    reader.press("segmentButton")
    seen["draft_cm3"] = reader.session.measurements["lesion_cm3"]


def progress_and_cancel_keep_their_place(reader):
    def places():
        widgets = (reader.ui.cancelButton, reader.ui.messageArea, reader.ui.retrainButton)
        return [(point.x(), point.y()) for point in (widget.mapToGlobal(qt.QPoint(0, 0)) for widget in widgets)]

    reader.press("editButton")
    reader.ui.retrainSection.collapsed = False
    reader.wait()
    reader.ui.sectionsArea.ensureWidgetVisible(reader.ui.retrainButton)
    before = places()
    reader.ui.segmentButton.setFocus()
    reader.press("segmentButton", wait=False)
    assert places() == before
    assert not reader.ui.cancelButton.visibleRegion().isEmpty()
    reader.wait()


def remove_by_a_click_and_escape(reader):
    draft = reader.lesion_cm3
    reader.press("removeButton")
    reader.click_on(LONE_LESION)
    assert reader.lesion_cm3 < draft - 5
    reader.key(qt.Qt.Key_Escape)
    assert not reader.ui.removeButton.checked
    reader.key(qt.Qt.Key_Z)
    assert reader.lesion_cm3 == draft
    reader.point_at(LONE_LESION)
    reader.key(qt.Qt.Key_D)
    assert reader.lesion_cm3 < draft - 5


def every_tool_is_one_undo_step(reader):
    def undo():
        assert reader.lesion_cm3 < draft
        reader.key(qt.Qt.Key_Escape)
        reader.key(qt.Qt.Key_Z)
        assert reader.lesion_cm3 == draft

    reader.key(qt.Qt.Key_Z)
    draft = reader.lesion_cm3
    reader.point_at(LONE_LESION)
    plain = reader.blue_pixels()
    reader.press("removeButton")
    reader.point_at(LONE_LESION)
    reader.wait(lambda: "A click will change" in reader.ui.statusLabel.text, 20)
    assert reader.blue_pixels() > plain + 200
    reader.key(qt.Qt.Key_Minus)
    foretold = float(reader.ui.statusLabel.text.split()[4])
    reader.click_on(LONE_LESION)
    assert abs(draft - foretold - reader.lesion_cm3) < 0.15
    undo()
    for button in ("sliceButton", "aboveButton", "belowButton"):
        reader.press(button)
        reader.click_on(LONE_LESION)
        undo()
    reader.key(qt.Qt.Key_X)
    for corner in ROUND_LONE_LESION:
        reader.click_on(corner)
    reader.right_click_on(ROUND_LONE_LESION[0])
    assert not reader.mask("ground-glass")[LONE_LESION]
    undo()
    reader.key(qt.Qt.Key_E)
    reader.click_on(IN_CONSOLIDATION)
    assert not reader.mask("consolidation")[IN_CONSOLIDATION]
    undo()
    reader.key(qt.Qt.Key_L)
    reader.point_at(LONE_LESION)
    reader.key(qt.Qt.Key_D)
    assert not reader.mask("left-lung")[LONE_LESION]
    undo()
    reader.key(qt.Qt.Key_L)


def add_what_was_removed_and_switch_its_class(reader):
    def undo_to(cm3):
        reader.key(qt.Qt.Key_Escape)
        reader.key(qt.Qt.Key_Z)
        assert reader.lesion_cm3 == cm3

    def is_put_back():
        return reader.mask("ground-glass")[LONE_LESION] and reader.lesion_cm3 > (draft + without) / 2

    draft = reader.lesion_cm3
    reader.point_at(LONE_LESION)
    reader.key(qt.Qt.Key_D)
    without = reader.lesion_cm3
    reader.press("addButton")
    reader.click_on(LONE_LESION)
    assert is_put_back()
    undo_to(without)
    reader.key(qt.Qt.Key_O)
    for corner in ROUND_LONE_LESION:
        reader.click_on(corner)
    reader.right_click_on(ROUND_LONE_LESION[0])
    assert is_put_back()
    undo_to(without)
    undo_to(draft)
    reader.press("switchButton")
    reader.click_on(LONE_LESION)
    assert (reader.mask("consolidation")[LONE_LESION], reader.lesion_cm3) == (True, draft)
    undo_to(draft)
    assert reader.mask("ground-glass")[LONE_LESION]


def the_wheel_sizes_the_preview_and_still_scrolls_and_zooms(reader):
    def state():
        node = reader.view.mrmlSliceNode()
        return node.GetSliceOffset(), node.GetFieldOfView()

    reader.press("removeButton")
    reader.point_at(LONE_LESION)
    reader.wait(lambda: "A click will change" in reader.ui.statusLabel.text, 20)
    whole, (offset, field) = reader.blue_pixels(), state()
    reader.turn_wheel(False, shift=True)
    assert 0 < reader.blue_pixels() < whole
    assert state() == (offset, field)
    reader.turn_wheel(True, shift=True)
    assert (reader.blue_pixels(), state()) == (whole, (offset, field))
    reader.turn_wheel(True)
    assert state()[0] != offset
    reader.turn_wheel(True, control=True)
    assert state()[1] != field
    reader.turn_wheel(False, control=True)
    reader.key(qt.Qt.Key_Escape)


def paint(reader):
    before = reader.mask("consolidation")
    reader.take_brush("consolidation")
    reader.click_on(HEALTHY)
    reader.key(qt.Qt.Key_Escape)
    painted = np.argwhere(reader.mask("consolidation") & ~before)
    assert np.abs(painted.mean(axis=0) - HEALTHY).max() < 1, painted.mean(axis=0)


def sign_and_export(reader):
    for name in ("First reader", "Second reader", "First reader"):
        reader.sit_down(name)
        reader.press("signButton")
    reader.press_and_choose("exportResultButton", WORK)
    seen["signed_cm3"] = reader.session.measurements["lesion_cm3"]


def save_and_reopen(reader):
    assert slicer.util.saveScene(str(WORK / "scene.mrb"))
    slicer.mrmlScene.Clear()
    reader.wait()
    slicer.util.loadScene(str(WORK / "scene.mrb"))
    reader.wait(lambda: reader.session.measurements, 20)
    assert (reader.session.measurements["lesion_cm3"], reader.session.review.state) == (seen["signed_cm3"], "approved")
    assert reader.ui.sensitivitySlider.enabled


def retrain(reader):
    reader.ui.datasetEdit.text, reader.ui.minutesBox.value = str(WORK / "training set"), 0.02
    reader.wait()
    reader.press("addCaseButton")
    reader.press("retrainButton")
    assert reader.ui.modelSelector.findText("retrained") >= 0
    assert reader.ui.lossPlot.visible


def a_second_ct_shows_nothing_of_the_first(reader):
    first = reader.session.case.node
    second = reader.add_data(WORK / "worklist" / "high.nrrd")
    assert reader.ui.volumeSelector.currentNode() is second
    assert (first.GetDisplayVisibility(), reader.ui.volumeTable.visible) == (0, False)


def work_through_a_list(reader):
    reader.press_and_choose("openFolderButton", WORK / "worklist")
    paint(reader)
    painted = reader.lesion_cm3
    for button in ("nextButton", "previousButton"):
        reader.press(button)
        bounds = np.zeros(6)
        reader.shown_volume.GetRASBounds(bounds)
        assert bounds[4] < reader.view.mrmlSliceNode().GetSliceToRAS().GetElement(2, 3) < bounds[5]
    assert reader.lesion_cm3 == painted


def read_twice_and_settle(reader):
    reader.ui.designSelector.currentText = "Blinded double read"
    reader.ui.designSelector.activated(reader.ui.designSelector.currentIndex)
    reader.wait()
    reader.ui.filterEdit.text = "low"
    volumes = []
    for name in ("Reader 1", "Reader 2", "Reader 3"):
        reader.sit_down(name)
        reader.press("nextButton")
        volumes.append(reader.lesion_cm3)
        reader.point_at(LONE_LESION)
        if name != "Reader 2":
            reader.key(qt.Qt.Key_D if name == "Reader 1" else qt.Qt.Key_J)
        volumes.append(reader.lesion_cm3)
        reader.press("signButton")
    draft, first = volumes[:2]
    assert first < draft
    assert volumes == [draft, first, draft, draft, draft, first]
    reader.wait(lambda: reader.ui.worklistTable.item(0, 2).text() == "refined", 60)


def irregular_dicom_from_the_database(reader):
    for name in ("tilted", "uneven"):
        with DICOMUtils.TemporaryDICOMDatabase(str(WORK / f"{name} database")) as database:
            DICOMUtils.importDicom(str(WORK / name), database)
            loaded = DICOMUtils.loadPatientByUID(database.patients()[0])
            reader.wait()
            assert reader.session.volume.GetID() in loaded
            reader.press("segmentButton")
            paint(reader)
            reader.ui.dicomBox.checked = True
            reader.press_and_choose("exportResultButton", WORK)
            seen[name] = reader.session.measurements["lesion_cm3"]
    assert reader.shown_volume.GetParentTransformNode().IsA("vtkMRMLGridTransformNode")


def reload_and_run_the_self_test(reader):
    slicer.modules.COVIDSegWidget.onReload()
    reader.wait(lambda: reader.session.measurements, 20)
    assert reader.session.measurements["lesion_cm3"] == seen["uneven"]
    sys.modules["COVIDSeg"].COVIDSegTest().runTest()
    reader.wait()


def quit_during_a_run(reader):
    from COVIDSegLib.session.worker import shared_worker

    reader.ui.minutesBox.value, reader.ui.modelNameEdit.text = 10, "unfinished"
    reader.press("retrainButton", wait=False)
    reader.wait(lambda: "Training" in reader.ui.trainingLabel.text)
    seen["workers"] = [shared_worker().pid, reader.panel.retrain.training.worker.pid]
    assert "torch" not in sys.modules


STEPS = (
    load_and_segment,
    progress_and_cancel_keep_their_place,
    remove_by_a_click_and_escape,
    every_tool_is_one_undo_step,
    add_what_was_removed_and_switch_its_class,
    the_wheel_sizes_the_preview_and_still_scrolls_and_zooms,
    paint,
    sign_and_export,
    save_and_reopen,
    retrain,
    a_second_ct_shows_nothing_of_the_first,
    work_through_a_list,
    read_twice_and_settle,
    irregular_dicom_from_the_database,
    reload_and_run_the_self_test,
    quit_during_a_run,
)


try:
    hands = Reader()
    for step in STEPS:
        step(hands)
except Exception:
    seen["failure"] = traceback.format_exc()
(WORK / "seen.json").write_text(json.dumps(seen))
slicer.util.exit(0)
