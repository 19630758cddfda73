import json
import shutil
import types

import numpy as np
import pydicom
import pytest
import slicer
import slicer.util

import COVIDSegLogic as engine
from COVIDSegLogic.io.labels.reader import read_labels

from ..desktop.scene import lesion_voxels, load_volume, voxels
from ..desktop.widgets import brush
from ..engine.reports.test_outputs import assert_dcmqi_reads, pdf_text

STROKE = np.s_[15:16, 250:262, 150:162]


def test_a_click_on_a_lesion_goes_there_and_an_edit_clears_the_list(desk, scene, chest, phantom):
    node = desk.segment(chest)
    lobes = scene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    height, lungs = np.arange(40)[:, None, None], phantom[1].lungs
    for name, side, low, high in (
        ("left upper", 1, 20, 40),
        ("left lower", 1, 0, 20),
        ("right upper", 2, 24, 40),
        ("right middle", 2, 18, 24),
        ("right lower", 2, 0, 18),
    ):
        mask = ((lungs == side) & (height >= low) & (height < high)).astype(np.uint8)
        slicer.util.updateSegmentBinaryLabelmapFromArray(
            mask, lobes, lobes.GetSegmentation().AddEmptySegment("", f"{name} lobe"), chest
        )
    desk.press("detailsButton")
    assert desk.ui.severityLabel.text == desk.ui.scoreLabel.text
    assert "of 25, with lobes estimated" in desk.ui.scoreLabel.text
    desk.ui.lobesSelector.setCurrentNode(lobes)
    desk.press("detailsButton")
    assert desk.ui.severityLabel.text.endswith("of 25.")
    assert sum(float(row[0]) for row in desk.table("lesionTable")) == pytest.approx(desk.lesion_cm3, abs=0.3)
    desk.ui.lesionTable.setCurrentCell(1, 0)
    desk.ui.lesionTable.cellClicked.emit(1, 0)
    ras = slicer.util.arrayFromVTKMatrix(scene.GetFirstNodeByClass("vtkMRMLSliceNode").GetSliceToRAS())[:3, 3]
    voxel = tuple(np.rint(phantom[0].grid.to_index(ras * [-1, -1, 1])).astype(int))
    assert lesion_voxels(node, chest)[voxel]
    assert voxels(node, f"{desk.table('lesionTable')[1][2]}-lung", chest)[voxel]
    desk.slide(80)
    assert desk.table("lesionTable") == []


@pytest.mark.parametrize("origin", ["batch worklist", "DICOM database"])
def test_the_edited_mask_is_exported_and_compared(desk, scene, source, choose_folder, tmp_path, monkeypatch, origin):
    shutil.copytree(source, tmp_path / "scans" / "study")
    (row,) = engine.batch(tmp_path / "scans", tmp_path / "batch")
    # A copy, because the worklist saves the edit to the batch's own result.
    earlier = shutil.copytree(tmp_path / "batch" / row["result"], tmp_path / "earlier")
    if origin == "batch worklist":
        choose_folder(tmp_path / "batch")
        desk.press("openFolderButton")
    else:
        files = {pydicom.dcmread(path).SOPInstanceUID: str(path) for path in source.iterdir()}
        database = types.SimpleNamespace(
            fileForInstance=files.get,
            fileValue=lambda path, tag: str(pydicom.dcmread(path)[tag.replace(",", "")].value),
        )
        monkeypatch.setattr(slicer, "dicomDatabase", database, raising=False)
        volume = load_volume(next(source.iterdir()))
        volume.SetAttribute("DICOM.instanceUIDs", " ".join(files))
        desk.segment(volume)
    brush(desk.ui.editor, "consolidation", STROKE)
    desk.ui.readerEdit.text = "First reader"
    desk.press("signButton")
    desk.ui.dicomBox.checked = desk.ui.csvBox.checked = True
    choose_folder(tmp_path)
    desk.press("exportResultButton")
    assert "Exported to" in desk.ui.statusLabel.text
    exported = tmp_path / "covidseg-1"
    labels = read_labels(exported)
    assert (labels.lesion[STROKE] == 2).all()
    assert assert_dcmqi_reads(exported, labels) == {"SEMIAUTOMATIC"}
    assert json.loads((exported / "measurements.json").read_text()) == desk.session.measurements
    assert "Refined by First reader" in pdf_text(exported / "report.pdf")
    assert str(pydicom.dcmread(next(source.iterdir())).PatientID) in pdf_text(exported / "report.pdf")

    choose_folder(earlier)
    desk.press("compareButton")
    assert desk.table("changeTable")[0][1:3] == [f"{row['lesion_cm3']:.1f}", f"{desk.lesion_cm3:.1f}"]
    assert "kernel" not in desk.ui.changeLabel.text
