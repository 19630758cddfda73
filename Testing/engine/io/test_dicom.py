import shutil
import tempfile
import zipfile

import numpy as np
import pydicom
import pytest
import SimpleITK
from pydicom import uid
from pydicom.fileset import FileSet

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.io.dicom import files
from COVIDSegLogic.io.scan import read_scan

from ...dicom_variants import changed, enhanced, save


def assert_same(path, clean, **options):
    scan = read_scan(path, **options)
    assert np.array_equal(scan.volume.array, clean.array)
    assert scan.volume.grid.matches(clean.grid)
    return scan


def test_a_series_reads_as_itk_reads_it_from_its_folder_or_one_file(source, clean):
    image = SimpleITK.ReadImage(SimpleITK.ImageSeriesReader.GetGDCMSeriesFileNames(source))
    assert np.array_equal(SimpleITK.GetArrayFromImage(image), clean.array)
    assert image.TransformIndexToPhysicalPoint((5, 7, 29)) == pytest.approx(clean.grid.to_lps([29, 7, 5]), abs=1e-3)
    assert_same(next(source.iterdir()), clean)


def test_jpeg_lossless_with_broken_uids_reads(real):
    part, whole = (read_scan(real(name)).volume for name in ("ctmd_cap002_part", "ctmd_cap002"))
    assert part.grid.spacing == pytest.approx(whole.grid.spacing, abs=1e-3)
    assert (
        min(np.abs(whole.array[start : start + 10, ::8, ::8] - part.array[:, ::8, ::8]).mean() for start in range(121))
        < 30
    )


@pytest.mark.parametrize(
    "syntax", [uid.RLELossless, uid.JPEG2000Lossless, uid.ImplicitVRLittleEndian], ids=lambda syntax: syntax.keyword
)
def test_transfer_syntaxes(slices, clean, tmp_path, syntax):
    for dataset in slices[:3]:
        if syntax == uid.JPEG2000Lossless:
            SimpleITK.WriteImage(
                SimpleITK.GetImageFromArray(dataset.pixel_array),
                tmp_path / "j2k.dcm",
                useCompression=True,
                compressor="JPEG2000",
            )
            encoded = pydicom.dcmread(tmp_path / "j2k.dcm")
            dataset["PixelData"], dataset.BitsStored, dataset.HighBit = encoded["PixelData"], 16, 15
            assert encoded.file_meta.TransferSyntaxUID == syntax
        elif syntax.is_compressed:
            dataset.compress(syntax)
        dataset.file_meta.TransferSyntaxUID = syntax
    assert_same(save(slices, tmp_path / "series"), clean)


def test_slope_and_intercept_may_change_from_slice_to_slice(slices, clean, tmp_path):
    for number, dataset in enumerate(slices):
        hu = dataset.pixel_array.astype(int) + int(dataset.RescaleIntercept)
        dataset.RescaleSlope, dataset.RescaleIntercept = 1 / (1 + number % 2), -1100 - number
        dataset.PixelData = ((hu + 1100 + number) * (1 + number % 2)).astype("<u2").tobytes()
        dataset.BitsStored, dataset.HighBit, dataset.PixelRepresentation = 16, 15, 0
    assert_same(save(slices, tmp_path), clean)


def test_enhanced_multi_frame(slices, clean, tmp_path):
    assert_same(save([enhanced(slices)], tmp_path), clean)


def test_a_patient_disc_and_its_zip_yield_the_chest(slices, clean, tmp_path):
    disc = tmp_path / "disc é 肺"
    save(slices, disc / "DICOM" / "ST0" / "SE2")
    save(slices[3:9], disc / "DICOM" / "copies")
    save(changed(slices[:1], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"], SeriesNumber=1), disc / "DICOM" / "SE1")
    report = changed(slices[:1], SOPClassUID=uid.SecondaryCaptureImageStorage)
    del report[0].ImagePositionPatient
    save(report + changed(slices[:1], Modality="SR"), disc / "DICOM" / "ST0" / "SE2", "DOSE")
    solid = np.full((512, 512), 1060, "<u2").tobytes()
    abdomen = changed(
        slices + changed(slices[:5]), SeriesInstanceUID=uid.generate_uid(), SeriesNumber=77, PixelData=solid
    )
    for number, dataset in enumerate(abdomen):
        dataset.ImagePositionPatient = [0, 0, 8 * number]
    save(abdomen, disc / "DICOM" / "SE3")
    FileSet().write(disc)
    (disc / "README.TXT").write_text("Viewer")
    for path in (disc, disc / "DICOMDIR", shutil.make_archive(tmp_path / "disc", "zip", disc)):
        assert "--series: 77 (35 axial slices" in assert_same(path, clean).notices[0]
    assert len(read_scan(disc, "77").volume.array) == 35


def test_overlapping_acquisitions_are_never_blended(slices, clean, tmp_path):
    second = changed(slices[5:20], AcquisitionNumber=99)
    for dataset in second:
        dataset.ImagePositionPatient[2] += 3
    assert "Used series" in assert_same(save(slices + second, tmp_path / "numbered"), clean).notices[0]
    for number, dataset in enumerate(second, 100):
        dataset.AcquisitionNumber, dataset.InstanceNumber = slices[0].AcquisitionNumber, number
        dataset.ImagePositionPatient[2] += 1
    assert "Used series" in assert_same(save(slices + second, tmp_path / "interleaved"), clean).notices[0]
    with pytest.raises(COVIDSegError, match="several scans in one"):
        read_scan(save(slices + changed(slices[:4], PixelData=slices[9].PixelData), tmp_path / "not numbered"))


def test_two_studies_of_one_day_get_a_list(slices, tmp_path):
    other = changed(slices, StudyInstanceUID="1.2.3", SeriesInstanceUID="1.2.3.4")
    with pytest.raises(COVIDSegError, match="several patients or studies"):
        read_scan(save(slices + other, tmp_path))


@pytest.mark.parametrize("name", ["lungdx_a0002_soft", "ctmd_cap002_part"])
def test_nothing_of_a_zip_that_names_its_patient_is_ever_on_disk(real, tmp_path, monkeypatch, name):
    slices = [pydicom.dcmread(path) for path in sorted(real(name).iterdir())]
    archive = shutil.make_archive(tmp_path / "disc", "zip", save(changed(slices, PatientID="MRN0042"), tmp_path / "a"))
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    decode, seen = SimpleITK.ReadImage, []

    def spying(path, **options):
        seen.extend(file.read_bytes() for file in temporary.rglob("*") if file.is_file())
        return decode(path, **options)

    monkeypatch.setattr(SimpleITK, "ReadImage", spying)
    assert len(read_scan(archive).volume.array) == len(slices)
    assert len(seen) == (len(slices) if slices[0].file_meta.TransferSyntaxUID.is_compressed else 0)
    assert not any(b"MRN0042" in contents for contents in seen)


def test_two_patients_get_a_list(slices, tmp_path):
    with pytest.raises(COVIDSegError, match="several patients or studies. Choose with --series") as caught:
        read_scan(save(slices + changed(slices, PatientID="Other"), tmp_path))
    assert str(slices[0].PatientID) not in str(caught.value)


@pytest.mark.parametrize("missing", [(11,), (1,), (11, 13)])
def test_missing_slices_are_named(slices, tmp_path, missing):
    with pytest.raises(COVIDSegError, match=r"missing .* gap of 16 mm between images"):
        read_scan(save([dataset for number, dataset in enumerate(slices) if number not in missing], tmp_path))


@pytest.mark.parametrize("length", [200, 700, 1500, 300_000])
def test_a_truncated_last_file_is_named(source, tmp_path, length):
    last = sorted(shutil.copytree(source, tmp_path / "series").iterdir())[-1]
    last.write_bytes(last.read_bytes()[:length])
    with pytest.raises(COVIDSegError, match=f"{last.name} is truncated"):
        read_scan(tmp_path / "series")


def test_other_modalities_are_refused(slices, tmp_path):
    with pytest.raises(COVIDSegError, match="no CT series, only MR"):
        read_scan(save(changed(slices, Modality="MR"), tmp_path))


def test_gantry_tilt_keeps_the_volume(slices, source, tmp_path):
    cos, sin = np.cos(0.3), np.sin(0.3)
    tilted = engine.segment(
        save(changed(slices, ImageOrientationPatient=[1, 0, 0, 0, round(cos, 6), round(sin, 6)]), tmp_path)
    )
    assert tilted.measurements["lung_cm3"] == pytest.approx(
        engine.segment(source).measurements["lung_cm3"] * cos, rel=1e-3
    )


def test_sections_with_different_steps_are_measured_at_their_true_positions(slices, source, tmp_path):
    kept = changed(slices[:12] + slices[12::2])
    for number, dataset in enumerate(kept):
        dataset.InstanceNumber = number + 1
    uneven = engine.segment(save(kept, tmp_path))
    assert "unevenly spaced" in uneven.notices[0]
    assert uneven.measurements["lung_cm3"] == pytest.approx(engine.segment(source).measurements["lung_cm3"], rel=0.06)


def test_a_zip_writes_nothing_outside_its_folder_and_has_limits(source, clean, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for path in source.iterdir():
            archive.writestr(f"../../../../..{tmp_path}/{path.name}", path.read_bytes())
    assert_same(tmp_path / "a.zip", clean)
    assert [path.name for path in tmp_path.iterdir()] == ["a.zip"]
    for limit, message in (("MAX_UNPACKED_BYTES", "unpacks to more"), ("MAX_FILES", "more than 10 files")):
        monkeypatch.setattr(files, limit, 10)
        with pytest.raises(COVIDSegError, match=message):
            read_scan(tmp_path / "a.zip")


def test_thickness_and_shuffled_image_numbers_do_not_change_the_grid(slices, clean, tmp_path, random):
    for dataset, number in zip(slices, random.permutation(len(slices)), strict=True):
        dataset.SliceThickness, dataset.InstanceNumber = 1.25, int(number)
    assert_same(save(slices, tmp_path), clean)


def test_compressed_files_under_a_temporary_folder_of_any_name(real, tmp_path, monkeypatch):
    series = shutil.copytree(real("ctmd_cap002_part"), tmp_path / "series")
    (temporary := tmp_path / "tmp é 肺").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    assert_same(shutil.make_archive(tmp_path / "disc", "zip", series), read_scan(series).volume)
    assert not any(temporary.iterdir())
    cut = sorted(series.iterdir())[4]
    cut.write_bytes(cut.read_bytes()[:-20_000])
    with pytest.raises(COVIDSegError, match=f"{cut.name} is truncated"):
        read_scan(series)


@pytest.mark.parametrize(
    ("syntax", "implicit", "little"),
    [
        (uid.DeflatedExplicitVRLittleEndian, False, True),
        (uid.ExplicitVRBigEndian, False, False),
        (uid.ExplicitVRLittleEndian, True, True),
        (uid.ImplicitVRLittleEndian, False, True),
    ],
    ids=["deflated", "big-endian", "implicit but declared explicit", "explicit but declared implicit"],
)
def test_pixels_are_found_however_the_header_is_encoded(slices, clean, tmp_path, syntax, implicit, little):
    for number, dataset in enumerate(slices):
        pixels = dataset.pixel_array
        # Decoding every element lets pydicom write it in another byte order.
        list(dataset.iterall())
        dataset.add_new("PixelData", "OW", (pixels if little else pixels.byteswap()).tobytes())
        dataset.add_new("DataSetTrailingPadding", "OB", bytes(6))
        dataset.file_meta.TransferSyntaxUID = syntax
        path = tmp_path / f"{number}.dcm"
        pydicom.dcmwrite(path, dataset, implicit_vr=implicit, little_endian=little, force_encoding=True)
    assert_same(tmp_path, clean)
