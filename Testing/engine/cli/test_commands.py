import json
import subprocess
import sys

import nrrd
import pytest
import SimpleITK

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.io import results

from ...real_data import ROOT


def test_segment_measure_and_evaluate_agree(covidseg, real_ct, tmp_path):
    output = tmp_path / "résultat 肺"
    printed = covidseg("segment", real_ct, "-o", output).stdout
    figures = json.loads((output / "measurements.json").read_text())
    assert f"{figures['lesion_cm3']:.1f}" in printed
    assert figures["model"] == {"name": "default", "hash": engine.models()["default"].weights_sha256}
    assert json.loads(covidseg("measure", real_ct, output / "segmentation.seg.nrrd", "--json").stdout) == figures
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


def test_a_full_disk_leaves_the_earlier_result_whole(phantom_file, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    engine.segment(phantom_file, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr(results, "write_json", full)
    with pytest.raises(COVIDSegError, match=f"{tmp_path}: No space left"):
        engine.segment(phantom_file, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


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
