import csv
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

import COVIDSegLogic as engine
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.workflows.worklist import open_worklist

from ...dicom_variants import changed, save
from ...real_data import ROOT


def table(folder):
    with (folder / "cohort.csv").open(encoding="utf-8-sig") as stream:
        return {row["scan"]: row for row in csv.DictReader(stream)}


@pytest.fixture
def phantoms(phantom_file, tmp_path):
    (folder := tmp_path / "scans").mkdir()
    for number in range(6):
        shutil.copy(phantom_file, folder / f"{number:02}.nrrd")
    return folder


def wait_for_results(folder, count):
    deadline = time.monotonic() + 120
    while len(done := list(folder.glob("scan-*/segmentation.seg.nrrd"))) < count:
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return done


def test_a_mixed_folder_has_every_scan_accounted_for(covidseg, slices, source, phantom_file, real, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "scans" / "out"
    save(slices, scans / "patient" / "2020" / "chest")
    save(changed(slices[:1], ImageType=["LOCALIZER"]), scans / "patient" / "2020" / "scout")
    save(changed(slices[:9] + slices[10:], StudyInstanceUID="1.2.3"), scans / "patient" / "2021")
    shutil.make_archive(scans / "disc", "zip", source)
    shutil.copytree(real("medseg_000"), scans / "case")
    shutil.copy(phantom_file, scans / "=1+1.nrrd")
    (scans / "broken.nii.gz").write_text("no")
    (scans / "notes.txt").write_text("not a scan")
    for _ in range(2):
        done = covidseg("batch", scans, "-o", out, "--dicom", status=1)
        assert "2 of 6 scans failed" in done.stderr
        assert "Passed over as no scan: 3 files" in done.stdout
        rows = table(out)
        assert {name: row["status"] for name, row in rows.items()} == {
            "'=1+1.nrrd": "segmented",
            "broken.nii.gz": "failed",
            "case/ct.nii.gz": "segmented",
            "disc.zip": "segmented",
            "patient/2020": "segmented",
            "patient/2021": "failed",
        }
        assert "is not DICOM" in rows["case/ct.nii.gz"]["message"]
        assert "Slices are missing" in rows["patient/2021"]["message"]
        assert float(rows["disc.zip"]["lesion_cm3"]) == pytest.approx(engine.segment(source).measurements["lesion_cm3"])
    assert (out / rows["patient/2020"]["result"] / "segmentation.dcm").exists()
    assert [entry.state() for entry in open_worklist(out)].count("draft") == 4


def test_after_a_kill_it_resumes_and_keeps_edits_but_follows_changes(
    covidseg, phantoms, real_ct, one_class_model, tmp_path
):
    out = tmp_path / "out"
    with subprocess.Popen([sys.executable, "-m", "COVIDSegLogic", "batch", phantoms, "-o", out], cwd=ROOT) as child:
        done = wait_for_results(out, 2)
        child.kill()
    first = open_worklist(out)[0].listed_result().path / "segmentation.seg.nrrd"
    labels = read_labels(first)
    labels.lesion[:] = 0
    write_seg_nrrd(first, labels)
    times = [path.stat().st_mtime_ns for path in done]
    covidseg("batch", phantoms, "-o", out)
    assert [path.stat().st_mtime_ns for path in done] == times
    assert [row["status"] for row in table(out).values()] == ["edited"] + ["segmented"] * 5
    assert float(table(out)["00.nrrd"]["lesion_cm3"]) == 0

    rows = engine.batch(phantoms, out, model=one_class_model)
    assert [row["model"] for row in rows] == ["default"] + [one_class_model] * 5
    for name in ("00.nrrd", "01.nrrd"):
        (phantoms / name).write_text("replaced")
    rows = engine.batch(phantoms, out, model=one_class_model)
    assert all("damaged" in row["message"] and row["lesion_cm3"] is None for row in rows[:2])
    assert not read_labels(first).lesion.any()


def test_a_cluster_finishes_the_cohort_though_a_worker_is_killed(phantoms, tmp_path, monkeypatch):
    import distributed

    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    out = tmp_path / "out"
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as cluster:
        victim = cluster.workers[0].pid
        killer = threading.Thread(target=lambda: (wait_for_results(out, 1), os.kill(victim, signal.SIGKILL)))
        killer.start()
        rows = engine.batch(phantoms, out, scheduler=cluster.scheduler_address)
        killer.join()
        assert cluster.workers[0].pid != victim
    assert [row["status"] for row in rows] == ["segmented"] * 6
    assert max(row["lesion_cm3"] for row in rows) == pytest.approx(min(row["lesion_cm3"] for row in rows))


def test_notices_are_still_there_when_the_batch_runs_again(slices, tmp_path):
    save(slices[10:14] + changed(slices[10:12], SeriesNumber=77, SeriesInstanceUID="1.2.3"), tmp_path / "scans" / "a")
    first, again = (engine.batch(tmp_path / "scans", tmp_path / "out") for _ in range(2))
    assert "Used series" in first[0]["message"]
    assert again == first
