"""Volume files and folders as people have them."""

import dataclasses
import gzip
import zipfile

import nibabel
import numpy as np
import pytest
import SimpleITK

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.identity import ScanIdentity
from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Grid, Volume
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.io.scan_search import Reason
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.io.text_tables import read_rows
from COVIDSegLogic.support.errors import COVIDSegError

from ...quick_patients import write_patient
from ...simulated_scans import coarsened, thickened


@pytest.mark.parametrize("name", ["a.mha", "a.mhd", "packed.nii", "unpacked.nii.gz", "version 2.nii"])
def test_other_formats_and_wrong_endings(phantom, phantom_file, tmp_path, name):
    scan, path = phantom[0], tmp_path / name
    if ".mh" in name:
        SimpleITK.WriteImage(SimpleITK.ReadImage(phantom_file), path)
    else:
        kind = nibabel.Nifti2Image if "2" in name else nibabel.Nifti1Image
        contents = kind(scan.array.T, LPS_TO_RAS @ scan.grid.ijk_to_lps).to_bytes()
        path.write_bytes(gzip.compress(contents, 1) if name == "packed.nii" else contents)
    assert read_scan(path).identity.matches(ScanIdentity.of(scan))


@pytest.mark.parametrize(("sform_code", "qform_code"), [(1, 1), (2, 1), (4, 1), (3, 2), (2, 0), (0, 1)])
def test_a_nifti_with_two_placements_lies_where_itk_puts_it(tmp_path, sform_code, qform_code):
    image = nibabel.Nifti1Image(np.zeros((4, 5, 6), np.int16), None)
    image.set_qform(nibabel.affines.from_matvec(np.diag([2, 2, 3]), [7, 8, 9]), qform_code)
    image.set_sform(nibabel.affines.from_matvec(np.diag([-2, 2, 3]), [50, 60, 70]), sform_code)
    image.to_filename(path := tmp_path / "a.nii")
    in_itk = SimpleITK.ReadImage(path).TransformIndexToPhysicalPoint((3, 4, 5))
    assert read_scan(path).volume.grid.to_lps([5, 4, 3]) == pytest.approx(in_itk)


@pytest.mark.parametrize("shear", [0, 0.8])
def test_a_nifti_that_we_write_has_one_placement(tmp_path, shear):
    grid = Grid.from_ijk((4, 5, 6), [[2, 0, 0, 7], [0, 2, shear, 8], [0, 0, -3, 9], [0, 0, 0, 1]])
    write_nifti(path := tmp_path / "a.nii.gz", Volume(np.zeros(grid.shape, np.uint8), grid))
    image = nibabel.load(path)
    placements = [affine for affine, code in (image.get_sform(coded=True), image.get_qform(coded=True)) if code]
    assert len(placements) == (1 if shear else 2)
    assert all(np.allclose(LPS_TO_RAS @ affine, grid.ijk_to_lps) for affine in placements)


@pytest.mark.parametrize("spacing", [(1, 2, 2), (1, 1.3, 1.3), (25, 1.3, 1.3), (10, 2.6, 2.6)])
def test_lungs_that_no_person_has_are_refused_naming_the_spacing(real, spacing):
    scan = coarsened(thickened(read_scan(real("lidc_0005")).volume, 5))
    with pytest.raises(COVIDSegError, match=f"spacing.* × {spacing[0]} mm"):
        engine.segment(Volume(scan.array, Grid.axial(scan.grid.shape, spacing)))


def test_impossible_labels_are_refused_by_measure_and_by_training(phantom, tmp_path):
    scan, truth = phantom
    grid = Grid.axial(scan.grid.shape, 2 * scan.grid.spacing)
    write_nrrd(tmp_path / "ct.nrrd", grid, [scan.array])
    write_seg_nrrd(tmp_path / "labels.seg.nrrd", dataclasses.replace(truth, grid=grid))
    for attempt in (lambda: engine.measure(tmp_path, tmp_path), lambda: engine.train(tmp_path, tmp_path / "model")):
        with pytest.raises(COVIDSegError, match="No person has lungs of 4.* litres.* 4 × 4 × 14 mm"):
            attempt()


@pytest.mark.parametrize("padding", [-2000, -1024, 0])
def test_values_that_were_never_rescaled_are_named_as_that(real_scan, padding):
    stored = real_scan.array.clip(-1024) + 1024
    stored[:, :70] = padding
    with pytest.raises(COVIDSegError, match="rescale slope and intercept"):
        engine.segment(Volume(stored, real_scan.grid))


def test_a_zip_of_zeros_is_refused_without_being_unpacked(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(50_000_000))
    unpacked, read = [], zipfile.ZipExtFile.read
    monkeypatch.setattr(
        zipfile.ZipExtFile, "read", lambda *arguments: unpacked.append(read(*arguments)) or unpacked[-1]
    )
    with pytest.raises(COVIDSegError, match="holds no scan"):
        read_scan(tmp_path / "a.zip")
    assert 0 < sum(map(len, unpacked)) < 100_000


@pytest.mark.usefixtures("quick_model")
def test_a_batch_follows_links_and_accounts_for_everything(tmp_path):
    scans, elsewhere = tmp_path / "scans", tmp_path / "elsewhere"
    SimpleITK.WriteImage(SimpleITK.ReadImage(write_patient(scans / "case" / "ct.nrrd", 0)), scans / "b.mhd")
    write_patient(scans / "case" / "lesion.nrrd", 0)
    (scans / "linked folder").symlink_to(write_patient(elsewhere / "c.nrrd", 1).parent)
    (scans / "linked.nrrd").symlink_to(elsewhere / "c.nrrd")
    (scans / "gone.nii.gz").symlink_to(tmp_path / "nowhere")
    (scans / "case" / "loop").symlink_to(scans)
    for name in ("old.img", "._b.nrrd"):
        (scans / name).write_text("no")
    for _ in range(2):
        rows = engine.batch(scans, scans / "out")
        assert {row.scan: row.status for row in rows} == {
            "b.mhd": "segmented",
            "case/ct.nrrd": "segmented",
            "gone.nii.gz": "failed",
            "linked folder/c.nrrd": "segmented",
            "linked.nrrd": "segmented",
        }
        assert rows.passed_over == {
            "._b.nrrd": Reason.HIDDEN,
            "case/lesion.nrrd": Reason.LABELS,
            "old.img": Reason.NO_SCAN,
        }
    assert len(read_rows(scans / "out" / "passed-over.csv", ",")) == 4
