"""What COVIDSeg 0.3.0 stored opens whole. One of its two chests was painted, approved and exported."""

import numpy as np
import pytest

import COVIDSegLogic as engine
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.workflows.worklist import open_worklist
from training.data.collection import load_case
from training.data.dataset import find_cases

from ..reports.test_outputs import pdf_text

APPROVED_CM3 = 387.296
PAINTED = np.s_[12:13, 40:43, 25:28]


def test_a_batch_keeps_its_edits_and_approval_and_gets_the_missing_report(stored):
    before = {path: path.read_bytes() for path in (stored / "batch").glob("scan-*/*")}
    approved, draft = engine.batch(stored / "scans", stored / "batch", report=True)
    assert (approved["status"], approved["review"]) == ("edited", "approved")
    assert approved["lesion_cm3"] == pytest.approx(APPROVED_CM3)
    assert (draft["status"], draft["review"], draft["message"]) == ("segmented", "draft", "")
    assert "Approved by Senior reader" in pdf_text(stored / "batch" / approved["result"] / "report.pdf")
    assert [path.name for path, contents in before.items() if path.read_bytes() != contents] == ["measurements.json"]
    assert "scans" not in (stored / "batch" / "worklist.json").read_text()


def test_a_renamed_scan_keeps_its_work_and_another_patient_gets_none_of_it(stored):
    scan = read_scan(stored / "scans" / "approved.nrrd").volume
    (stored / "scans" / "approved.nrrd").rename(stored / "scans" / "renamed.nrrd")
    write_nrrd(stored / "scans" / "approved.nrrd", scan.grid, [np.roll(scan.array, (1, 3), (0, 2))])
    assert [row["review"] for row in engine.batch(stored / "scans", stored / "batch")] == ["draft", "draft", "approved"]


def test_outputs_that_an_edit_has_outdated_are_made_again_and_the_earlier_ones_kept(stored):
    folder = open_worklist(stored / "batch")[1].listed_result().path
    report, labels = (folder / "report.pdf").read_bytes(), read_labels(folder)
    labels.lesion[:] = 0
    write_seg_nrrd(folder / "segmentation.seg.nrrd", labels)
    assert engine.batch(stored / "scans", stored / "batch")[1]["lesion_cm3"] == 0
    assert "0.0 cm³ of lesion" in pdf_text(folder / "report.pdf")
    assert [path.read_bytes() for path in folder.glob("earlier/*/report.pdf")] == [report]


def test_an_export_is_compared_and_never_overwritten(stored):
    exported = stored / "covidseg-1"
    assert engine.compare(exported, exported)["lesion_cm3"]["before"] == pytest.approx(APPROVED_CM3)
    with pytest.raises(COVIDSegError, match="edited or reviewed"):
        engine.segment(stored / "scans" / "approved.nrrd", exported)
    engine.measure(stored / "scans" / "approved.nrrd", exported, exported, csv=True)
    assert ResultFolder(exported).review_state() == "approved"


def test_a_training_set(stored):
    (case,) = find_cases(stored / "training-set")
    assert case.reviewed
    assert (load_case(case)[1].lesion[PAINTED] == Kind.CONSOLIDATION.label).all()
