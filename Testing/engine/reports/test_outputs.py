import csv
import json
import subprocess
import sys
from pathlib import Path

import highdicom
import numpy as np
import pydicom
import pypdf
import pytest
import SimpleITK

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.kinds import LOBES

from ...dicom_variants import changed, enhanced, save

PATIENT = {
    "SpecificCharacterSet": "ISO_IR 192",
    "PatientName": "Müller^<b>$Jörg$",
    "PatientID": "=MRN0042",
    "PatientBirthDate": "19510203",
}


def dcmqi(program, *arguments):
    subprocess.run([Path(sys.executable).with_name(program), *arguments], check=True, capture_output=True)


def assert_dcmqi_reads(folder, labels):
    (back := folder / "back").mkdir()
    dcmqi("segimage2itkimage", "--inputDICOM", folder / "segmentation.dcm", "--outputDirectory", back)
    described = [
        entry for group in json.loads((back / "meta.json").read_text())["segmentAttributes"] for entry in group
    ]
    kinds = {kind.title: kind for kind in labels.kinds - set(LOBES) if (labels.layer(kind.layer) == kind.label).any()}
    assert {entry["SegmentLabel"] for entry in described} >= kinds.keys()
    for number, entry in enumerate(described, 1):
        if kind := kinds.get(entry["SegmentLabel"]):
            image = SimpleITK.ReadImage(back / f"{number}.nrrd")
            to_lps = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
            points = np.argwhere(SimpleITK.GetArrayFromImage(image))[:, ::-1] @ to_lps.T + image.GetOrigin()
            voxels = np.rint(labels.grid.to_index(points)).astype(int)
            assert np.array_equal(np.unique(voxels, axis=0), np.argwhere(labels.layer(kind.layer) == kind.label))
    return {entry["SegmentAlgorithmType"] for entry in described}


def pdf_text(path):
    return " ".join(word for page in pypdf.PdfReader(path).pages for word in page.extract_text().split())


def test_every_output_is_right_and_only_pdf_and_dicom_name_the_patient(covidseg, slices, tmp_path):
    series, out = save(changed(slices, **PATIENT), tmp_path / "series"), tmp_path / "out"
    done = covidseg("segment", series, "-o", out, "--dicom", "--report", "--nifti", "--csv")
    result = engine.segment(series)
    measurements = result.measurements
    for path in out.iterdir():
        if path.suffix not in (".dcm", ".pdf"):
            assert not any(
                word in path.read_bytes() + (done.stdout + done.stderr).encode()
                for word in (b"MRN0042", b"ller^", b"19510203")
            )

    text = pdf_text(out / "report.pdf")
    for expected in (
        "Müller <b>$Jörg$",
        "=MRN0042",
        "1951-02-03",
        f"{measurements['lesion_cm3']:.1f} cm³",
        "default",
        "Draft",
        "Not a medical device",
        "Peripheral is",
        f"CT severity score: {measurements.severity_score} of 25",
        "Right middle lobe",
    ):
        assert expected in text

    assert assert_dcmqi_reads(out, result.labels) == {"AUTOMATIC"}
    segmentation, report = (
        highdicom.seg.segread(out / "segmentation.dcm"),
        highdicom.sr.srread(out / "measurements.dcm"),
    )
    assert segmentation.SegmentationType == "BINARY"
    for dataset in (segmentation, report):
        assert (dataset.StudyInstanceUID, dataset.PatientName) == (slices[0].StudyInstanceUID, PATIENT["PatientName"])
    volumes = {
        group.tracking_identifier: group.get_measurements()[0].value
        for group in report.content.get_volumetric_roi_measurement_groups()
    }
    expected = (
        measurements["ground_glass_cm3"],
        measurements["consolidation_cm3"],
        measurements["left"]["lung_cm3"],
        measurements["right"]["lung_cm3"],
    )
    assert volumes == pytest.approx(
        dict(zip(("Ground-glass", "Consolidation", "Left lung", "Right lung"), expected, strict=True))
    )
    others = {
        group.tracking_identifier: group.get_measurements() for group in report.content.get_image_measurement_groups()
    }
    assert others["All lesions"][-1].value == measurements.severity_score
    assert others["Right middle lobe"][0].value == pytest.approx(measurements.lobes["right middle"].lung_cm3)
    dcmqi("tid1500reader", "--inputDICOM", out / "measurements.dcm", "--outputMetadata", tmp_path / "sr.json")
    groups = json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    assert [float(group["measurementItems"][0]["value"]) for group in groups[:4]] == pytest.approx(expected)

    assert np.array_equal(
        SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(out / "lungs-labels.nii.gz")), result.labels.lungs
    )
    assert engine.measure(series, out / "lesion-labels.nii.gz")["consolidation_cm3"] == pytest.approx(
        measurements["consolidation_cm3"]
    )
    with (out / "lesions.csv").open(encoding="utf-8-sig") as stream:
        assert sum(float(row["volume_cm3"]) for row in csv.DictReader(stream)) == pytest.approx(
            measurements["lesion_cm3"]
        )


def test_edited_labels_are_marked_semi_automatic(source, tmp_path):
    labels = engine.segment(source).labels
    labels.lesion[15, 250:260, 150:160] = 2
    write_seg_nrrd(tmp_path / "edited.seg.nrrd", labels)
    engine.measure(source, tmp_path / "edited.seg.nrrd", tmp_path / "out", dicom=True, report=True)
    assert assert_dcmqi_reads(tmp_path / "out", labels) == {"SEMIAUTOMATIC"}
    assert "), edited" in pdf_text(tmp_path / "out" / "report.pdf")


@pytest.mark.parametrize("kind", ["broken UIDs", "enhanced"])
def test_dicom_output_of_awkward_sources(real, slices, tmp_path, kind):
    series = real("ctmd_cap002_part") if kind == "broken UIDs" else save([enhanced(slices[::-1])], tmp_path / "series")
    result = engine.segment(series, tmp_path / "out", dicom=True, report=True)
    assert_dcmqi_reads(tmp_path / "out", result.labels)
    if kind == "broken UIDs":
        assert "no valid" in result.notices[0]
        assert "(partial)" in pdf_text(tmp_path / "out" / "report.pdf")


def test_uneven_slices_are_written_on_the_sources_own_frames(slices, tmp_path):
    kept = changed(slices[:12] + slices[12::2], InstanceNumber=1)
    labels = engine.segment(save(kept, tmp_path / "series"), tmp_path / "out", dicom=True).labels
    uids = [dataset.SOPInstanceUID for dataset in kept]
    frames = highdicom.seg.segread(tmp_path / "out" / "segmentation.dcm").get_pixels_by_source_instance(
        uids, segment_numbers=[3], assert_missing_frames_are_empty=True
    )
    for frame, dataset in zip(frames, kept, strict=True):
        index = round(labels.grid.to_index(np.array(dataset.ImagePositionPatient, float))[0])
        assert np.array_equal(frame[..., 0], labels.lungs[index] == 1)


def test_dicom_output_needs_a_dicom_source(phantom_file, tmp_path):
    with pytest.raises(COVIDSegError, match="not DICOM"):
        engine.segment(phantom_file, tmp_path / "out", dicom=True)
    assert not (tmp_path / "out").exists()


def test_a_report_never_outlives_its_labels(phantom_file, source, tmp_path):
    engine.segment(source, tmp_path, report=True)
    engine.segment(source, tmp_path, dicom=True)
    assert (tmp_path / "report.pdf").exists()
    assert pydicom.dcmread(tmp_path / "segmentation.dcm").Modality == "SEG"
    engine.segment(phantom_file, tmp_path)
    assert not [path for path in tmp_path.iterdir() if path.suffix in (".pdf", ".dcm")]


@pytest.mark.parametrize(("characters", "name"), [("ISO_IR 100", "Müller^Jörg"), ("GB18030", "Wang^Ming=王^明")])
def test_names_in_other_character_sets_reach_the_outputs_and_no_log(covidseg, slices, tmp_path, characters, name):
    series = save(changed(slices, SpecificCharacterSet=characters, PatientName=name), tmp_path / "series")
    log = covidseg("segment", series, "-o", tmp_path / "out", "--dicom", "--report").stderr
    assert "Warning" not in log
    assert name[:4] not in log
    assert [pydicom.dcmread(path).PatientName for path in (tmp_path / "out").glob("*.dcm")] == [name] * 3
    assert name.split("^")[0] in pdf_text(tmp_path / "out" / "report.pdf")
