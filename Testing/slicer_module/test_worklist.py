import gc
import json
import weakref

import numpy as np
import pytest
import slicer.util

import COVIDSegLib
import COVIDSegLogic as engine
from COVIDSegLib.scene.display import scans_on_show
from COVIDSegLib.scene.volumes import fill_volume
from COVIDSegLib.session import open_case
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.result_folder import folder as result_folder
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.workflows.worklist import open_worklist

from ..desktop.application import Desk
from ..desktop.scene import voxels
from ..desktop.widgets import brush
from ..engine.reports.test_outputs import pdf_text

STROKE = np.s_[24:26, 80:86, 50:56]


def states(desk):
    return [row[2] for row in desk.table("worklistTable")]


def paint(desk):
    brush(desk.ui.editor, "consolidation", STROKE)
    desk.wait()


def first_result(folder):
    return open_worklist(folder)[0].listed_result().path


def is_saved(folder):
    return (read_labels(folder).lesion[STROKE] == 2).all()


def test_a_scans_voxels_last_while_it_is_open_and_are_freed_afterwards(desk, folder, phantom, monkeypatch):
    given = []

    def fill_and_watch(node, volume):
        fill_volume(node, Volume(voxels := volume.array.copy(), volume.grid))
        given.append(weakref.ref(voxels))

    monkeypatch.setattr(open_case, "fill_volume", fill_and_watch)
    for button in ("openFolderButton", "nextButton", "nextButton"):
        desk.press(button)
        gc.collect()
        assert np.shares_memory(given[-1](), shown := slicer.util.arrayFromVolume(desk.session.volume))
        assert np.array_equal(shown, phantom[0].array)
    assert given[0]() is None


def test_next_saves_the_work_and_the_following_scan_is_ready(desk, scene, folder):
    desk.press("openFolderButton")
    desk.wait(lambda: states(desk) == ["draft", "draft", "new"])
    assert desk.table("worklistTable")[1][0] == "2 <b>Roe.nrrd"
    paint(desk)
    desk.session.case.node.GetSegmentation().AddEmptySegment("mine", "Other: nodule")
    brush(desk.ui.editor, "mine", STROKE)
    desk.ui.readerEdit.text = "First reader"
    desk.press("signButton")
    table, nodes = desk.table(), scene.GetNumberOfNodes()
    desk.press("nextButton")
    assert states(desk)[0] == "refined"
    assert desk.table() != table
    desk.press("previousButton")
    assert desk.table() == table
    assert scene.GetNumberOfNodes() == nodes
    desk.slide(5)
    for name in ("consolidation", "mine"):
        assert voxels(desk.session.case.node, name, desk.session.volume)[STROKE].all()
    assert not any("oe" in path.name for path in (folder / "covidseg-results").rglob("*"))


def test_work_is_saved_as_it_goes_and_a_second_reader_carries_on(desk, scene, folder, monkeypatch):
    monkeypatch.setattr(open_case, "_IDLE_SECONDS", 0.2)
    desk.press("openFolderButton")
    paint(desk)
    result = first_result(folder)
    desk.wait(lambda: is_saved(result), seconds=20)
    assert json.loads((result / "measurements.json").read_text()) == desk.session.measurements
    desk.ui.readerEdit.text = "First reader"
    desk.press("signButton")
    scene.Clear(0)
    desk.module.cleanup()

    second = Desk()
    second.press("openFolderButton")
    second.ui.readerEdit.text = "Second reader"
    second.press("signButton")
    assert [row[1] for row in second.table("reviewTable")] == ["model default", "First reader", "Second reader"]
    second.close()
    assert open_worklist(folder)[0].state() == "checked"


@pytest.mark.parametrize("removed", ["segmentation", "volume"])
def test_deleting_the_case_from_the_scene_saves_it_first(desk, scene, folder, removed):
    desk.press("openFolderButton")
    paint(desk)
    scene.RemoveNode(desk.session.volume if removed == "volume" else desk.session.case.node)
    assert is_saved(first_result(folder))


def test_a_case_that_another_reader_has_open_is_passed_over(desk, folder):
    claim = open_worklist(folder)[0].claim()
    desk.press("openFolderButton")
    assert states(desk)[:2] == ["in use", "draft"]
    desk.press("previousButton")
    assert "no free case before" in desk.ui.statusLabel.text
    claim.release()
    desk.press("previousButton")
    assert desk.ui.statusLabel.text == "Opened 1 Doe.nrrd."


def test_where_locks_fail_both_readers_work_is_kept(desk, folder):
    desk.press("openFolderButton")
    paint(desk)
    result = first_result(folder)
    theirs = (result / "segmentation.seg.nrrd").read_bytes().replace(b"Ground-glass", b"Ground glass")
    (result / "segmentation.seg.nrrd").write_bytes(theirs)
    desk.press("nextButton")
    assert "saved beside it" in desk.ui.statusLabel.text
    assert (result / "segmentation.seg.nrrd").read_bytes() == theirs
    assert is_saved(next(result.parent.glob("*-conflict-*")))


def test_a_broken_scan_is_marked_and_can_be_passed(desk, folder):
    (folder / "1 Doe.nrrd").write_bytes(b"not a scan")
    desk.press("openFolderButton")
    assert states(desk)[0].startswith("failed")
    desk.press("nextButton")
    assert desk.lesion_cm3 > 0


def test_a_failed_save_keeps_the_reader_on_the_case(desk, scene, folder, monkeypatch):
    def full(path, record):
        raise OSError(28, "No space left on device")

    desk.press("openFolderButton")
    paint(desk)
    volume, nodes, on_show = desk.session.volume, scene.GetNumberOfNodes(), scans_on_show(scene)
    with monkeypatch.context() as patch:
        patch.setattr(result_folder, "write_json", full)
        desk.press("nextButton")
    assert "No space left" in desk.ui.statusLabel.text
    assert desk.session.volume is volume
    assert (scene.GetNumberOfNodes(), scans_on_show(scene)) == (nodes, on_show)
    desk.press("nextButton")
    assert is_saved(first_result(folder))


def test_work_that_cannot_be_saved_as_the_scene_closes_is_rescued(desk, scene, folder, home, monkeypatch):
    def unreachable(path, record):
        raise OSError(112, "Host is down")

    desk.press("openFolderButton")
    paint(desk)
    monkeypatch.setattr(result_folder, "write_json", unreachable)
    scene.Clear(0)
    desk.wait()
    (rescued,) = (home / "rescued").iterdir()
    assert is_saved(rescued)
    assert str(rescued) in desk.ui.statusLabel.text


def approve(desk):
    for name in ("First reader", "Second reader", "A reader"):
        desk.ui.readerEdit.text = name
        desk.press("signButton")


def test_an_approved_case_gets_its_report_again(desk, folder, choose_folder, tmp_path):
    engine.batch(folder, tmp_path / "batch", report=True)
    choose_folder(tmp_path / "batch")
    desk.press("openFolderButton")
    paint(desk)
    approve(desk)
    approved_cm3, result = desk.lesion_cm3, first_result(tmp_path / "batch")
    desk.press("nextButton")
    desk.wait((result / "report.pdf").exists, 60)
    assert all(words in pdf_text(result / "report.pdf") for words in ("Approved by A reader", f"{approved_cm3} cm³"))


def test_a_replaced_scan_gets_no_approval_and_a_renamed_one_keeps_its_own(desk, scene, folder, phantom):
    desk.press("openFolderButton")
    paint(desk)
    approve(desk)
    approved = desk.table()
    scene.Clear(0)
    (folder / "1 Doe.nrrd").rename(folder / "4 Doe.nrrd")
    write_nrrd(folder / "1 Doe.nrrd", phantom[0].grid, [np.ascontiguousarray(phantom[0].array[:, :, ::-1])])
    desk.press("openFolderButton", wait=False)
    assert states(desk)[0] != "approved"
    desk.wait()
    assert (desk.session.review.state, desk.table() == approved) == ("draft", False)
    desk.wait(lambda: states(desk)[3] == "approved", 60)
    desk.panel.worklist.reading.open(3)
    desk.wait()
    assert (desk.session.review.state, desk.table()) == ("approved", approved)


def test_segment_asks_before_it_redraws_an_approved_mask_and_that_mask_is_kept(desk, folder, monkeypatch):
    desk.press("openFolderButton")
    paint(desk)
    approve(desk)
    desk.panel.worklist.reading.save()
    approved, digest = desk.table(), read_labels(first_result(folder)).digest()
    desk.session.model = "unet"
    with pytest.raises(COVIDSegError, match="signed off"):
        COVIDSegLib.segment_volume(desk.session.volume, desk.session.case.node)
    for agreed in (False, True):
        monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda text, agreed=agreed: agreed)
        desk.segment()
        assert (desk.table() != approved) == agreed
    desk.press("nextButton")
    assert states(desk)[0] == "refined"
    (kept,) = first_result(folder).glob("earlier/approved-*")
    assert (read_labels(kept).digest(), ResultFolder(kept).review_state()) == (digest, "approved")


def test_after_an_edit_the_panel_the_list_and_the_cohort_agree(desk, folder):
    desk.press("openFolderButton")
    for name in ("First reader", "Second reader"):
        desk.ui.readerEdit.text = name
        desk.press("signButton")
    paint(desk)
    desk.panel.worklist.reading.save()
    desk.wait(lambda: states(desk)[1] == "draft")
    row = engine.batch(folder, folder / "covidseg-results")[0]
    assert [desk.session.review.state, states(desk)[0], row["review"]] == ["refined"] * 3
    assert desk.ui.signButton.text == "Mark as approved"
