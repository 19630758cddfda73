import gzip

import nibabel
import numpy as np
import pytest

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError, Grid, Volume
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.imaging.volume import LPS_TO_RAS
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.metrics import dice


@pytest.mark.parametrize(
    ("dtype", "padding"), [("int16", -2048), ("int32", -3024), ("float32", np.nan), ("float64", -1024), (">i2", -32768)]
)
def test_padding_and_number_type_change_nothing(phantom, dtype, padding):
    clean = phantom[0].array.copy()
    clean[:, :20, :20] = -1024
    padded = clean.astype(dtype)
    padded[:, :20, :20] = padding
    scans = [Volume(array, phantom[0].grid) for array in (clean, padded)]
    assert engine.segment(scans[0]).labels.digest() == engine.segment(scans[1]).labels.digest()
    assert fingerprint(scans[0]) == fingerprint(Orientation((2, 0, 1), (1,)).turn(scans[1]))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda hu: hu.clip(-1024) + 1024, "rescale slope and intercept"),
        (lambda hu: np.where(hu < -1100, -2000, hu.clip(-1024) + 1024), "rescale slope and intercept"),
        (lambda hu: ((hu.clip(-1000, 250) + 1000) / 5).astype(np.uint8), "8-bit"),
        (lambda hu: (hu - hu.mean()) / hu.std(), "normalised"),
        (lambda hu: np.abs(hu + 1000) * 9.0, "MR or PET"),
        (lambda hu: hu * 0, "blank"),
        (lambda hu: hu - 1024, "Hounsfield"),
        (lambda hu: hu.clip(-120), "No lungs"),
    ],
)
def test_what_is_not_a_ct_in_hounsfield_units_is_refused_by_cause(real_scan, spoil, cause):
    with pytest.raises(COVIDSegError, match=cause):
        engine.segment(Volume(spoil(real_scan.array[::4]), Grid.axial(real_scan.array[::4].shape, (24, 0.68, 0.68))))


@pytest.mark.parametrize("slices", [np.s_[0:60], np.s_[276:301]], ids=["abdomen", "neck, arms and clothes"])
def test_other_parts_of_the_body_have_no_lungs(real, slices):
    scan = read_scan(real("coronacases_010")).volume
    with pytest.raises(COVIDSegError, match="No lungs"):
        engine.segment(scan.cropped((slices, *np.s_[0:512, 0:512])))


def test_a_small_field_of_view_keeps_the_lungs_that_it_cuts(real_scan):
    rows, columns = np.ogrid[:630, :630]
    outside = np.hypot(rows - 320, columns - 315) > 165
    whole = engine.segment(real_scan).labels.lungs * ~outside
    cut = engine.segment(Volume(np.where(outside, np.int16(-2048), real_scan.array), real_scan.grid)).labels.lungs
    assert min(dice(cut == side, whole == side) for side in (1, 2)) > 0.85


def test_a_wrong_voxel_size_is_refused(phantom):
    with pytest.raises(COVIDSegError, match="spacing is wrong"):
        engine.segment(Volume(phantom[0].array, Grid.axial(phantom[0].grid.shape, (0.007, 0.002, 0.002))))


def test_nifti_rescaling_units_and_a_fourth_axis_of_one_are_honoured(phantom, tmp_path):
    scan = phantom[0]
    image = nibabel.Nifti1Image(
        (scan.array.T[..., None] + 2000).astype(np.uint16),
        np.diag([1e-3, 1e-3, 1e-3, 1]) @ LPS_TO_RAS @ scan.grid.ijk_to_lps,
    )
    image.header.set_slope_inter(1, -2000)
    image.header.set_xyzt_units("meter")
    image.to_filename(tmp_path / "a.nii.gz")
    read = read_scan(tmp_path / "a.nii.gz").volume
    assert np.array_equal(read.array, scan.array)
    assert read.grid.matches(scan.grid)


@pytest.mark.parametrize("name", ["a.nii.gz", "a.nii", "a.nrrd"])
@pytest.mark.parametrize("share", [0, 0.7])
def test_a_truncated_file_is_named(real_ct, phantom_file, tmp_path, name, share):
    contents = (phantom_file if name == "a.nrrd" else real_ct).read_bytes()
    contents = gzip.decompress(contents) if name == "a.nii" else contents
    (tmp_path / name).write_bytes(contents[: int(len(contents) * share)])
    with pytest.raises(COVIDSegError, match=f"{name} is truncated or damaged"):
        read_scan(tmp_path / name)


def test_too_many_voxels_are_refused_from_the_header(tmp_path):
    (tmp_path / "huge.nrrd").write_text(
        "NRRD0004\ntype: short\ndimension: 3\nsizes: 9000 9000 9000\nencoding: gzip\n\n"
    )
    with pytest.raises(COVIDSegError, match="the limit is"):
        read_scan(tmp_path / "huge.nrrd")


def test_the_table_is_neither_lung_nor_lesion(source):
    result = engine.segment(source)
    assert not result.labels.lungs[:, 420:].any()
    assert not result.measurements["partial"]
