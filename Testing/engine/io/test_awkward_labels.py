"""Label files as people save them give the clean file's volume, or a question that names the cause."""

import dataclasses
import itertools
import os
import re
from collections import Counter

import nibabel
import nrrd
import numpy as np
import pytest
import SimpleITK
from scipy import ndimage

import COVIDSegLogic as engine
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Volume
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.phantom_labels import chest_phantom
from COVIDSegLogic.support.errors import COVIDSegError
from training.data.dataset import find_cases


@pytest.fixture(scope="module")
def lesion(phantom):
    return (phantom[1].lesion > 0).view(np.uint8)


@pytest.fixture(scope="module")
def true_cm3(phantom, lesion):
    return pytest.approx(lesion.sum() * phantom[0].grid.voxel_mm3 / 1000)


@pytest.fixture
def saved(phantom, tmp_path):
    def save(name, *layers, grid=phantom[0].grid):
        write_nrrd(tmp_path / name, grid, list(layers))
        return tmp_path / name

    return save


@pytest.mark.parametrize("name", ["lung_mask", "covid_case7_lungs", "LungMask", "mask", "lesion"])
def test_lungs_are_never_taken_for_lesion(phantom, saved, name):
    scan, truth = phantom
    path = saved(f"{name}.nrrd", (truth.lungs > 0).view(np.uint8))
    with pytest.raises(COVIDSegError, match="holds lungs" if "lung" in name.lower() else "looks like lungs.*1=lungs"):
        engine.measure(scan, path)
    with pytest.raises(COVIDSegError, match="holds lungs but no lesion"):
        engine.measure(scan, path, answers={"1": "lungs"})
    assert engine.measure(scan, path, answers={"1": "lesion"}).lesion_cm3 == pytest.approx(
        measure_labels(truth).lung_cm3
    )


@pytest.mark.parametrize("name", ["lung_001_lesion", "infection_mask", "case_17"])
def test_a_lone_mask_with_any_other_name_is_lesion(phantom, saved, lesion, true_cm3, name):
    assert engine.measure(phantom[0], saved(f"{name}.nrrd", lesion)).lesion_cm3 == true_cm3


@pytest.mark.parametrize("has_background", [True, False])
@pytest.mark.parametrize("ending", [".nrrd", ".nii.gz"])
def test_channels_are_classes(phantom, saved, tmp_path, true_cm3, has_background, ending):
    scan, truth = phantom
    channels = [(truth.lesion == value).view(np.uint8) for value in range(not has_background, 3)]
    path = saved("one-hot.nrrd", *channels)
    if ending == ".nii.gz":
        nibabel.Nifti1Image(np.stack(channels).T, LPS_TO_RAS @ scan.grid.ijk_to_lps).to_filename(
            path := tmp_path / "a.nii.gz"
        )
    with pytest.raises(COVIDSegError, match="What is the segment '1', of"):
        engine.measure(scan, path)
    measured = engine.measure(scan, path, answers={"1": "ground-glass", "2": "consolidation"})
    assert (measured.lesion_cm3, measured.consolidation_cm3) == (true_cm3, measure_labels(truth).consolidation_cm3)


def test_a_background_and_one_channel_are_a_lesion(phantom, saved, lesion, true_cm3):
    assert engine.measure(phantom[0], saved("a.nrrd", 1 - lesion, lesion)).lesion_cm3 == true_cm3


BARE_WRITERS = {
    "itk.nii.gz": lambda array, path: SimpleITK.WriteImage(SimpleITK.GetImageFromArray(array), path),
    "nibabel.nii": lambda array, path: nibabel.Nifti1Image(array.T, np.eye(4)).to_filename(path),
    "nibabel in numpy's order.nii": lambda array, path: nibabel.Nifti1Image(array, None).to_filename(path),
    "pynrrd.nrrd": lambda array, path: nrrd.write(str(path), array.T),
}


@pytest.mark.parametrize("name", BARE_WRITERS)
def test_a_mask_without_geometry_is_taken_voxel_for_voxel_unless_it_was_flipped(
    phantom, lesion, true_cm3, saved, tmp_path, name
):
    BARE_WRITERS[name](lesion, path := tmp_path / name)
    measured = engine.measure(phantom[0], path)
    assert (measured.lesion_cm3, "voxel for voxel" in measured.notices[0]) == (true_cm3, True)
    for pair in itertools.permutations((path, saved("lesion.nrrd", lesion))):
        assert engine.evaluate(*pair).dice == 1
    BARE_WRITERS[name](lesion[:, ::-1].copy(), path)
    with pytest.raises(COVIDSegError, match="fit the scan better flipped"):
        engine.measure(phantom[0], path)


def test_what_lies_outside_the_scan_is_refused_with_its_amount_or_left_out_on_request(phantom, saved, lesion):
    half, voxel_cm3 = phantom[0].cropped(np.s_[0:17, 0:180, 0:180]), phantom[0].grid.voxel_mm3 / 1000
    with pytest.raises(COVIDSegError, match=f"{lesion[17:].sum() * voxel_cm3:.3g} cm³ of 'lesion' lies outside"):
        engine.measure(half, path := saved("lesion.nrrd", lesion))
    kept = engine.measure(half, path, answers={"outside": "ignore"})
    assert kept.lesion_cm3 == pytest.approx(lesion[:17].sum() * voxel_cm3)


@pytest.mark.parametrize("name", ["lesion-labels.nii.gz", "segmentation.seg.nrrd"])
def test_a_new_value_in_our_own_file_is_asked_about(phantom, tmp_path, name):
    scan, truth = phantom
    painted = dataclasses.replace(truth, lesion=truth.lesion.copy())
    painted.lesion[24:26, 80:90, 50:55] = 7
    write_nifti(tmp_path / "lesion-labels.nii.gz", Volume(painted.lesion, scan.grid))
    write_seg_nrrd(tmp_path / "segmentation.seg.nrrd", painted)
    with pytest.raises(COVIDSegError, match="What is the segment '7', of 2.8 cm³"):
        engine.measure(scan, tmp_path / name)
    measured = engine.measure(scan, tmp_path / name, answers={"7": "consolidation"})
    assert measured.lesion_cm3 == pytest.approx(measure_labels(truth).lesion_cm3 + 2.8)


def test_nearly_whole_labels_are_rounded_and_probabilities_refused(phantom, saved, lesion):
    scan, truth = phantom
    measured = engine.measure(scan, saved("pattern.nrrd", np.array([0, 0.9999, 2.0001], np.float32)[truth.lesion]))
    assert measured.consolidation_cm3 == measure_labels(truth).consolidation_cm3
    with pytest.raises(COVIDSegError, match="probabilities"):
        engine.measure(scan, saved("lesion.nrrd", ndimage.gaussian_filter(lesion.astype(np.float32), 1)))


def test_undrawn_slices_are_left_out_whichever_side_has_them(saved, lesion):
    partly = lesion.copy()
    partly[::2] = 255
    for pair in itertools.permutations((saved("a.nrrd", partly), saved("b.nrrd", lesion))):
        scores = engine.evaluate(*pair)
        assert (scores.dice, scores.hausdorff_mm, scores.volume_error_percent) == (1, 0, 0)


def spoiled(contents, random):
    """One line of the header dropped, doubled or rewritten, or some bytes changed."""
    header, gap, rest = contents.partition(b"\n\n")
    lines = header.split(b"\n")
    line = random.integers(len(lines))
    junk = [b"", b"0", b"-1", b"nan", b"7", b"1e999", b"none", b"\xff", b"\x00", b'"', b"(0,0,0)", b"2 2", b"\xc2\xb2"]
    match random.integers(5):
        case 0:
            del lines[line]
        case 1:
            lines.insert(line, lines[random.integers(len(lines))])
        case 2 | 3:
            words = re.split(rb"([ =,;()])", lines[line])
            words[random.integers(len(words))] = junk[random.integers(len(junk))]
            lines[line] = b"".join(words)
        case _:
            start = random.integers(len(contents))
            return contents[:start] + random.bytes(random.integers(3)) + contents[start + random.integers(30) :]
    return b"\n".join(lines) + gap + rest


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("name", ["a.seg.nrrd", "map.nrrd", "map_ColorTable.csv", "cases.csv"])
def test_spoiled_files_end_in_a_result_or_a_message(tmp_path, random, name):
    scan, labels = chest_phantom((10, 24, 24))
    (case := tmp_path / "case").mkdir()
    write_nrrd(case / "ct.nrrd", scan.grid, [scan.array])
    write_seg_nrrd(tmp_path / "a.seg.nrrd", labels)
    write_nrrd(tmp_path / "map.nrrd", scan.grid, [labels.lesion])
    (tmp_path / "map_ColorTable.csv").write_text("LabelValue,Name\n1,GGO\n2,Consolidation")
    (tmp_path / "cases.csv").write_text("case,patient\ncase,a\nother,b")
    clean, outcomes = (tmp_path / name).read_bytes(), Counter()
    for _ in range(int(os.environ.get("SEEDS", "8")) * 50):
        (tmp_path / name).write_bytes(spoiled(clean, random))
        try:
            if name == "cases.csv":
                find_cases(tmp_path)
            else:
                engine.measure(scan, tmp_path / name.replace("_ColorTable.csv", ".nrrd"))
            outcomes["result"] += 1
        except COVIDSegError:
            outcomes["message"] += 1
    assert min(outcomes["result"], outcomes["message"]) > 10
