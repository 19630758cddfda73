"""Nothing of a person's is lost, and no figure stands beside labels that it was not made from."""

import itertools
import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import COVIDSegLogic as engine
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.layout import Output
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.io.result_folder import folder as result_folder
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.workflows.worklist import open_worklist

from ...quick_patients import FORK_WARNING, killed, volumes_shown_in, write_patient
from ..reports.test_outputs import pdf_text

pytestmark = pytest.mark.usefixtures("quick_model")


@pytest.fixture
def scan(tmp_path):
    return write_patient(tmp_path / "scan.nrrd", 0)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def erase_lesions(folder):
    labels = read_labels(folder)
    labels.lesion[:] = 0
    write_seg_nrrd(folder / "segmentation.seg.nrrd", labels)


def test_a_users_own_files_are_neither_deleted_nor_overwritten(scan, out):
    out.mkdir()
    for name in ("report.pdf", "lesions.csv"):
        (out / name).write_text("mine")
    engine.segment(scan, out)
    before = snapshot(out)
    with pytest.raises(COVIDSegError, match="report.pdf was changed or put there by someone"):
        engine.segment(scan, out, report=True)
    assert snapshot(out) == before
    assert before["report.pdf"] == before["lesions.csv"] == b"mine"


def test_edits_to_an_exported_label_map_outlive_later_runs(scan, out, tmp_path):
    labels = engine.segment(scan, out, nifti=True).labels
    write_nifti(out / "lesion-labels.nii.gz", Volume(labels.lesion * 0, labels.grid))
    edited = (out / "lesion-labels.nii.gz").read_bytes()
    assert "lesion-labels.nii.gz was changed" in engine.segment(scan, out).notices[0]
    engine.segment(write_patient(tmp_path / "other.nrrd", 1), out)
    assert (out / "lesion-labels.nii.gz").read_bytes() == edited
    assert not (out / "lungs-labels.nii.gz").exists()


def test_measure_refreshes_a_results_own_figures_and_takes_no_others(scan, out, tmp_path):
    engine.segment(scan, out, report=True)
    shutil.copytree(out, tmp_path / "copy")
    erase_lesions(out)
    before = snapshot(out)
    other = write_patient(tmp_path / "other.nrrd", 1)
    for arguments in ((scan, tmp_path / "copy"), (other, out)):
        with pytest.raises(COVIDSegError, match="other labels or another scan"):
            engine.measure(*arguments, out)
    assert snapshot(out) == before
    engine.measure(scan, out, out)
    assert "0.0 cm³ of lesion" in pdf_text(out / "report.pdf")
    assert snapshot(out)["segmentation.seg.nrrd"] == before["segmentation.seg.nrrd"]


@pytest.mark.parametrize("held", ["segmentation.seg.nrrd", "measurements.csv", "contents.json"])
def test_a_file_that_is_open_elsewhere_is_named_and_nothing_changes(scan, out, tmp_path, monkeypatch, held):
    engine.segment(scan, out, csv=True)
    before, replace = snapshot(out), os.replace

    def as_on_windows(source, target):
        if out / held in (Path(source), Path(target)):
            raise PermissionError(13, "The file is being used by another process")
        replace(source, target)

    monkeypatch.setattr(os, "replace", as_on_windows)
    with pytest.raises(COVIDSegError, match=f"{held}: The file is being used .* close it"):
        engine.segment(write_patient(tmp_path / "other.nrrd", 1), out, csv=True)
    assert snapshot(out) == before


def test_a_full_disk_leaves_the_earlier_result_whole(scan, out, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    engine.segment(scan, out)
    before = snapshot(out)
    monkeypatch.setattr(result_folder, "write_json", full)
    with pytest.raises(COVIDSegError, match=f"{out}: No space left"):
        engine.segment(scan, out)
    assert snapshot(out) == before


def test_of_two_runs_at_once_one_stores_its_result_and_the_other_says_so(tmp_path, out):
    together = threading.Barrier(2, timeout=30)

    def run(patient):
        def wait_for_the_other(share, stage):
            if stage == "Writing the results":
                together.wait()

        try:
            return engine.segment(
                write_patient(tmp_path / f"{patient}.nrrd", patient), out, progress=wait_for_the_other
            )
        except COVIDSegError as error:
            return str(error)

    with ThreadPoolExecutor(2) as pool:
        refusal, result = sorted(pool.map(run, range(2)), key=lambda outcome: not isinstance(outcome, str))
    assert "Someone else changed" in refusal
    assert (
        measure_labels(read_labels(out)) == json.loads((out / "measurements.json").read_text()) == result.measurements
    )


@pytest.mark.filterwarnings(FORK_WARNING)
def test_a_kill_at_any_moment_leaves_the_old_result_or_the_new_one(scan, out, tmp_path, monkeypatch):
    monkeypatch.setattr("COVIDSegLogic.support.atomic._SECONDS_TO_TAKE_THE_LOCK", -1)
    other = write_patient(tmp_path / "other.nrrd", 1)
    volumes = {path: engine.segment(path).measurements.lesion_cm3 for path in (scan, other)}
    survivors = set()
    for moment in itertools.count():
        engine.segment(scan, out, csv=True)
        assert not any(out.glob(".[rw]*"))
        if not killed(lambda: engine.segment(other, out, csv=True), moment):
            break
        on_disk = measure_labels(read_labels(out)).lesion_cm3
        assert all(shown == pytest.approx(on_disk) for shown in volumes_shown_in(out))
        result = ResultFolder(out)
        (own,) = (path for path in volumes if result.is_of(read_scan(path)))
        assert result.is_current([Output.CSV])
        assert volumes_shown_in(out) == pytest.approx([volumes[own]] * 2)
        survivors.add(own)
    assert survivors == {scan, other}


def test_an_output_that_fails_costs_none_of_the_rest(scan, out, monkeypatch):
    monkeypatch.setattr("COVIDSegLogic.reports.pdf._sign_off", lambda *_: 1 / 0)
    with pytest.raises(COVIDSegError, match="report.pdf could not be made, but the rest .* division by zero"):
        engine.segment(scan, out, report=True, csv=True)
    assert len(volumes_shown_in(out)) == 2
    assert not (out / "report.pdf").exists()


def test_no_name_of_a_folder_reaches_a_batchs_own_files(tmp_path):
    write_patient(tmp_path / "Doe Jane" / "MRN0042" / "Doe.nrrd", 0)
    engine.batch(tmp_path / "Doe Jane" / "MRN0042", tmp_path / "out")
    engine.segment(tmp_path / "Doe Jane" / "MRN0042" / "Doe.nrrd", tmp_path / "out" / "Doe")
    for path in (tmp_path / "out").rglob("*.json"):
        assert not any(word in path.read_text() for word in ("Doe", "MRN"))
    assert [entry.name for entry in open_worklist(tmp_path / "out")] == ["Doe.nrrd"]
    (tmp_path / "Doe Jane").rename(tmp_path / "moved")
    with pytest.raises(COVIDSegError, match="moved or renamed"):
        open_worklist(tmp_path / "out")
    assert (
        engine.batch(tmp_path / "moved" / "MRN0042", tmp_path / "out")[0].result
        == open_worklist(tmp_path / "out")[0].key
    )
