import dataclasses
import json
import shutil

import numpy as np
import pytest

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError, Grid, Volume
from COVIDSegLogic.findings.details import find_details
from COVIDSegLogic.findings.lobes import lobe_points
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.kinds import LOBES, Kind
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.masks.lobes import with_lobes

from ...dicom_variants import changed, save


@pytest.fixture
def boxes():
    """Two box lungs of 10 mm³ voxels, with one lesion in each."""
    labels = Labels.empty(Grid.axial((32, 60, 100), (2.5, 2, 2)))
    labels.kinds = {Kind.GROUND_GLASS, Kind.CONSOLIDATION, Kind.LEFT_LUNG, Kind.RIGHT_LUNG}
    labels.lungs[1:31, 5:55, 55:95], labels.lungs[1:31, 5:55, 5:45] = 1, 2
    labels.lesion[1:11, 45:55, 5:15], labels.lesion[25:29, 22:27, 60:65] = 1, 2
    return Volume(np.array([-850, -500, 20], np.int16)[labels.lesion], labels.grid), labels


@pytest.fixture
def lobes(boxes):
    lungs = boxes[1].lungs
    height = np.arange(32)[:, None, None]
    left, right = np.where(height > 15, 1, 2), np.select([height > 20, height > 10], [3, 4], 5)
    # Like real lobe tools, it leaves the lesions out.
    return (np.select([lungs == 1, lungs == 2], [left, right]) * (boxes[1].lesion == 0)).astype(np.uint8)


@pytest.mark.parametrize("orientation", [Orientation((0, 1, 2), ()), Orientation((2, 0, 1), (0, 1, 2))])
def test_lesions_and_regions_in_any_orientation(boxes, orientation):
    scan, labels = boxes
    turned = orientation.turn(scan)
    layers = (np.ascontiguousarray(orientation.turn_array(layer)) for layer in (labels.lesion, labels.lungs))
    details = find_details(turned, Labels(*layers, turned.grid, labels.kinds), partial=False)
    first, second = details["lesions"]
    assert (first["volume_cm3"], first["mean_hu"], first["side"], first["position"]) == (
        pytest.approx(10),
        -500,
        "right",
        "lower, peripheral, back",
    )
    assert (second["volume_cm3"], second["mean_hu"], second["side"], second["position"]) == (
        pytest.approx(1),
        20,
        "left",
        "upper, central, front",
    )
    assert labels.lesion[tuple(np.rint(scan.grid.to_index(second["lps_mm"])).astype(int))] == 2
    regions = details["regions"]
    assert [regions[name]["lung_cm3"] for name in ("upper", "middle", "lower", "front", "back")] == pytest.approx(
        [400, 400, 400, 600, 600]
    )
    assert regions["central"]["lung_cm3"] == pytest.approx(30 * 30 * 60 / 100, rel=0.05)
    assert regions["central"]["lung_cm3"] + regions["peripheral"]["lung_cm3"] == pytest.approx(1200)


def test_lungs_that_are_cut_off_get_no_zones_and_no_score(boxes, lobes):
    details = find_details(*boxes, partial=True)
    assert "upper" not in details["regions"]
    assert details["lesions"][0]["position"] == "peripheral, back"
    cut = measure_labels(with_lobes(boxes[1], lobes).cropped(np.s_[5:32, 0:60, 0:100]))
    assert (cut.partial, cut.severity_score, len(cut.lobes)) == (True, None, 5)


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_front_and_back_follow_the_lungs_when_the_header_has_the_patient_lying_otherwise(boxes, quarters):
    scan, labels = boxes
    hu, lesion, lungs = (np.rot90(array, quarters, (1, 2)) for array in (scan.array, labels.lesion, labels.lungs))
    grid = Grid.axial(hu.shape, scan.grid.spacing)
    details = find_details(Volume(hu, grid), Labels(lesion, lungs, grid, labels.kinds), partial=False)
    assert [lesion.position for lesion in details.lesions] == ["lower, peripheral, back", "upper, central, front"]


def test_lobes_alone_stand_for_the_lungs(boxes, lobes, tmp_path):
    scan, labels = boxes
    labels = dataclasses.replace(with_lobes(labels, lobes), kinds={Kind.GROUND_GLASS, Kind.CONSOLIDATION, *LOBES})
    write_seg_nrrd(tmp_path / "labels.seg.nrrd", labels)
    measured = engine.measure(scan, tmp_path / "labels.seg.nrrd")
    assert (measured.left.lung_cm3, measured.right.lung_cm3) == pytest.approx((600, 600))
    assert (measured.severity_score, measured.lobes_estimated) == (3, False)


@pytest.mark.parametrize("form", ["lungmask", "TotalSegmentator", "folder", "named"])
def test_lobes_from_each_tool_give_the_severity_score(boxes, lobes, tmp_path, form):
    scan, labels = boxes
    write_seg_nrrd(tmp_path / "labels.seg.nrrd", labels)
    path = tmp_path / "lobes.nrrd"
    if form == "folder":
        (path := tmp_path / "lobes").mkdir()
        for number, name in enumerate(
            ("upper_lobe_left", "lower_lobe_left", "upper_lobe_right", "middle_lobe_right", "lower_lobe_right"), 1
        ):
            write_nrrd(path / f"lung_{name}.nrrd", scan.grid, [(lobes == number).view(np.uint8)])
    elif form == "named":
        names = (
            "superior lobe of left lung",
            "left lower lobe",
            "RUL",
            "middle lobe of right lung",
            "inferior lobe of right lung",
        )
        fields = {
            f"Segment{n}_{key}": value
            for n, name in enumerate(names)
            for key, value in (("Name", name), ("Layer", "0"), ("LabelValue", str(20 - n)))
        }
        write_nrrd(path, scan.grid, [(21 - lobes) * (lobes > 0)], fields)
    else:
        write_nrrd(path, scan.grid, [lobes if form == "lungmask" else np.where(lobes, lobes + 9, np.uint8(5))])
    measurements = engine.measure(scan, tmp_path / "labels.seg.nrrd", lobes=path)
    assert sum(lobe["lung_cm3"] for lobe in measurements["lobes"].values()) == pytest.approx(measurements["lung_cm3"])
    assert measurements["lobes"]["left upper"]["lesion_cm3"] == pytest.approx(1)
    assert measurements["lobes"]["right lower"]["lesion_cm3"] > 7
    # Under 5% of the left upper and the right lower lobe, and a sliver of the middle one, which lies next to that.
    assert [lobe["involvement_percent"] > 0 for lobe in measurements["lobes"].values()] == [1, 0, 0, 1, 1]
    assert measurements["severity_score"] == 3
    engine.measure(scan, tmp_path / "labels.seg.nrrd", tmp_path / "out", lobes=path)
    assert "right lower lobe" in (tmp_path / "out" / "regions.csv").read_text("utf-8-sig")


def test_what_is_not_lobes_gets_no_score(boxes, lobes):
    for wrong in (boxes[1].lungs, np.array([0, 3, 5, 1, 4, 2], np.uint8)[lobes], lobes * (lobes == 1)):
        with pytest.raises(COVIDSegError, match="lobes"):
            with_lobes(boxes[1], wrong)


def test_the_scores_bands():
    assert [lobe_points(share) for share in (0, 0.1, 4.9, 5, 25, 26, 49, 50, 75, 76)] == [0, 1, 1, 2, 2, 3, 3, 4, 4, 5]


def test_follow_up(covidseg, slices, source, phantom_file, one_class_model, tmp_path):
    first = engine.segment(source, tmp_path / "first").measurements
    later = changed(slices[::2], ConvolutionKernel="B80f", SliceThickness=16)
    second = engine.segment(save(later, tmp_path / "a"), tmp_path / "second", model=one_class_model).measurements
    change = json.loads(covidseg("compare", tmp_path / "first", tmp_path / "second", "--json").stdout)
    assert change["left"]["lesion_cm3"]["change"] == pytest.approx(
        second["left"]["lesion_cm3"] - first["left"]["lesion_cm3"]
    )
    assert change["consolidation_cm3"]["change"] is None
    assert all(
        word in " ".join(change["cautions"]) for word in ("different model", "B80f", "thickness", "one DICOM study")
    )
    assert (
        "could not be checked"
        not in covidseg("compare", tmp_path / "first", shutil.copytree(tmp_path / "first", tmp_path / "copy")).stdout
    )

    engine.segment(save(changed(slices, PatientID="Other"), tmp_path / "b"), tmp_path / "other")
    assert "two different patients" in covidseg("compare", tmp_path / "first", tmp_path / "other", status=1).stderr
    engine.segment(phantom_file, tmp_path / "unknown")
    assert "could not be checked" in engine.compare(tmp_path / "first", tmp_path / "unknown")["cautions"][0]
