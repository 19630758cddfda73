import json
import pickle
import subprocess
import sys

import nrrd
import pytest
import SimpleITK

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd

from ...dicom_variants import changed, save
from ...real_data import ROOT


def test_segment_measure_and_evaluate_agree(covidseg, real_ct, tmp_path):
    output = tmp_path / "résultat 肺"
    printed = covidseg("segment", real_ct, "-o", output).stdout
    measurements = json.loads((output / "measurements.json").read_text())
    assert f"{measurements['lesion_cm3']:.1f}" in printed
    assert measurements["model"] == {"name": "default", "hash": engine.models()["default"].weights_sha256}
    assert json.loads(covidseg("measure", real_ct, output / "segmentation.seg.nrrd", "--json").stdout) == measurements
    ct, labels = SimpleITK.ReadImage(real_ct), SimpleITK.ReadImage(output / "segmentation.seg.nrrd")
    for part in ("GetSize", "GetSpacing", "GetOrigin", "GetDirection"):
        assert getattr(labels, part)() == pytest.approx(getattr(ct, part)())

    scores = json.loads(
        covidseg("evaluate", output / "segmentation.seg.nrrd", real_ct.with_name("lesion.nii.gz"), "--json").stdout
    )
    predicted, truth = (
        SimpleITK.VectorIndexSelectionCast(labels, 0) > 0,
        SimpleITK.ReadImage(real_ct.with_name("lesion.nii.gz")) > 0,
    )
    overlap, distance = SimpleITK.LabelOverlapMeasuresImageFilter(), SimpleITK.HausdorffDistanceImageFilter()
    overlap.Execute(predicted, truth)
    distance.Execute(predicted, truth)
    assert scores["dice"] == pytest.approx(overlap.GetDiceCoefficient())
    assert scores["recall"] == pytest.approx(1 - overlap.GetFalseNegativeError())
    assert scores["hausdorff_mm"] == pytest.approx(distance.GetHausdorffDistance(), rel=1e-5)


def test_edited_labels_are_never_overwritten(covidseg, phantom_file, tmp_path):
    engine.segment(phantom_file, tmp_path)
    engine.segment(phantom_file, tmp_path)
    path = tmp_path / "segmentation.seg.nrrd"
    voxels, header = nrrd.read(str(path))
    voxels[0, 50, 80, 24] = 1
    nrrd.write(str(path), voxels, header)
    edited = path.read_bytes()
    assert "has been edited" in covidseg("segment", phantom_file, "-o", tmp_path, status=1).stderr
    assert path.read_bytes() == edited


def test_an_error_is_one_line_and_leaves_nothing(covidseg, tmp_path):
    (tmp_path / "scan.nii.gz").write_text("no")
    for arguments, cause in (([], "damaged"), (["--model", "nope"], "one of: default")):
        error = covidseg("segment", tmp_path / "scan.nii.gz", "-o", tmp_path / "out", *arguments, status=1).stderr
        assert cause in error
        assert error.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_a_folder_that_cannot_be_made_is_named(phantom_file):
    with pytest.raises(COVIDSegError, match="Cannot write .*out"):
        engine.segment(phantom_file, phantom_file / "out")


def test_demo_and_listings(covidseg, tmp_path):
    assert "synthetic" in covidseg("demo", "-o", tmp_path).stdout
    assert (tmp_path / "synthetic-result.png").stat().st_size > 50_000
    assert json.loads((tmp_path / "measurements.json").read_text())["lesion_cm3"] > 100
    assert "fast-attention-unet" in covidseg("models").stdout
    assert json.loads(covidseg("architectures", "--json").stdout)["unet"] == 1_946_305


def test_help_loads_nothing_heavy():
    script = "import sys, COVIDSegLogic.cli.commands; assert not {'numpy', 'torch'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_the_log_tells_the_steps_and_failures_and_names_nobody(covidseg, slices, tmp_path):
    scans = tmp_path / "Doe Jane"
    save(changed(slices[10:13], PatientName="Doe^Jane", PatientID="MRN0042"), scans / "MRN0042")
    (scans / "Doe.nii").write_text("no")
    lines = covidseg("batch", scans, "-o", tmp_path / "out", "--verbose", status=1).stderr.splitlines()
    logged = "\n".join(line for line in lines if " INFO " in line)
    assert all(words in logged for words in (engine.__version__, "Reading the scan took", "COVIDSegError at images.py"))
    assert not any(word in logged for word in ("Doe", "MRN", str(tmp_path)))
    assert "INFO" in covidseg("--verbose", "models").stderr


def test_results_are_typed_and_are_still_the_dictionaries_that_json_takes(phantom, tmp_path):
    write_seg_nrrd(tmp_path / "labels.seg.nrrd", phantom[1])
    measured = engine.measure(phantom[0], tmp_path / "labels.seg.nrrd", details=True)
    assert measured.left.lesion_cm3 == measured["left"]["lesion_cm3"] > 0
    assert measured.lesions[0].volume_cm3 == measured["lesions"][0]["volume_cm3"] > 0
    assert json.loads(json.dumps(measured)) == measured == pickle.loads(pickle.dumps(measured))


def test_a_prediction_without_lungs_has_no_lung_dice(real_ct):
    scores = engine.evaluate(real_ct.with_name("lesion.nii.gz"), real_ct.parent)
    assert (scores["dice"], "lung_dice" in scores) == (1, False)


def test_a_scan_that_is_not_dicom_loads_no_dicom_library(phantom_file, tmp_path):
    script = "import sys, COVIDSegLogic as engine; engine.segment(*sys.argv[1:]); assert 'pydicom' not in sys.modules"
    subprocess.run([sys.executable, "-c", script, phantom_file, tmp_path], cwd=ROOT, check=True)


@pytest.mark.skipif(sys.version_info < (3, 15), reason="It has no lazy imports.")
def test_the_command_puts_off_unused_imports_and_draws_the_same_mask(real_ct, tmp_path):
    command = [sys.executable, "-X", "importtime", "-m", "COVIDSegLogic", "segment", real_ct, "-o", tmp_path / "a"]
    log = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "torch.nn" in imported
    assert not imported & {"torch._meta_registrations", "scipy.special"}
    engine.segment(real_ct, tmp_path / "b")
    assert len({(tmp_path / name / "segmentation.seg.nrrd").read_bytes() for name in "ab"}) == 1
