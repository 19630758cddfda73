import json
import shutil

import numpy as np
import pytest

from COVIDSegLib.session import reading_list
from COVIDSegLogic.io.label_files import read_labels
from COVIDSegLogic.workflows.worklist import Claim, Worklist

from ..desktop.application import Desk
from ..desktop.scene import voxels
from ..desktop.widgets import brush

STROKE = np.s_[24:26, 80:86, 50:56]


@pytest.fixture
def folder(phantom_file, tmp_path, choose_folder):
    (folder := tmp_path / "scans é 肺").mkdir()
    for name in ("1 Doe", "2 <b>Roe", "3 Poe"):
        shutil.copy(phantom_file, folder / f"{name}.nrrd")
    choose_folder(folder)
    return folder


def states(desk):
    return [row[1] for row in desk.table("worklistTable")]


def paint(desk):
    brush(desk.ui.editor, "consolidation", STROKE)
    desk.wait()


def is_saved(folder):
    return (read_labels(folder).lesion[STROKE] == 2).all()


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
    monkeypatch.setattr(reading_list, "_IDLE_SECONDS", 0.2)
    desk.press("openFolderButton")
    paint(desk)
    result = Worklist.open(folder).entries[0].folder
    desk.wait(lambda: is_saved(result), seconds=20)
    assert json.loads((result / "measurements.json").read_text()) == desk.session.figures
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
    assert Worklist.open(folder).entries[0].state() == "checked"


@pytest.mark.parametrize("removed", ["segmentation", "volume"])
def test_deleting_the_case_from_the_scene_saves_it_first(desk, scene, folder, removed):
    desk.press("openFolderButton")
    paint(desk)
    scene.RemoveNode(desk.session.volume if removed == "volume" else desk.session.case.node)
    assert is_saved(Worklist.open(folder).entries[0].folder)


def test_a_case_that_another_reader_has_open_is_passed_over(desk, folder):
    claim = Claim(Worklist.open(folder).entries[0])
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
    result = Worklist.open(folder).entries[0].folder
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


def test_a_failed_save_keeps_the_reader_on_the_case(desk, folder, monkeypatch):
    def full(path, record):
        raise OSError(28, "No space left on device")

    desk.press("openFolderButton")
    paint(desk)
    volume = desk.session.volume
    with monkeypatch.context() as patch:
        patch.setattr(reading_list, "write_json", full)
        desk.press("nextButton")
    assert "No space left" in desk.ui.statusLabel.text
    assert desk.session.volume is volume
    desk.press("nextButton")
    assert is_saved(Worklist.open(folder).entries[0].folder)


def test_work_that_cannot_be_saved_as_the_scene_closes_is_rescued(desk, scene, folder, home, monkeypatch):
    def unreachable(path, record):
        raise OSError(112, "Host is down")

    desk.press("openFolderButton")
    paint(desk)
    monkeypatch.setattr(reading_list, "write_json", unreachable)
    scene.Clear(0)
    desk.wait()
    (rescued,) = (home / "rescued").iterdir()
    assert is_saved(rescued)
    assert str(rescued) in desk.ui.statusLabel.text
