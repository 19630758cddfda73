"""Make DICOM series out of a real one, or out of the phantom."""

import copy

import numpy as np
import pydicom
from pydicom import uid


def save(datasets, folder, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{prefix}{number * 7 % 1000:03}", enforce_file_format=True)
    return folder


def series_of(scan, heights, tilt_degrees=0):
    """With a tilted gantry the planes lean, while the table moves straight on through `heights`."""
    step, *pixel = scan.grid.spacing
    angle = np.radians(tilt_degrees)
    shared = {
        "SOPClassUID": uid.CTImageStorage,
        "Modality": "CT",
        "PatientName": "Synthetic^Chest",
        "PatientID": "synthetic",
        "ImageOrientationPatient": [1, 0, 0, 0, round(np.cos(angle), 6), round(-np.sin(angle), 6)],
        "PixelSpacing": np.round(pixel, 6).tolist(),
        "SliceThickness": round(step, 6),
        "RescaleSlope": 1,
        "RescaleIntercept": 0,
    } | {f"{name}UID": uid.generate_uid() for name in ("StudyInstance", "SeriesInstance", "FrameOfReference")}
    slices = [pydicom.Dataset() for _ in scan.array]
    for index, dataset in enumerate(slices):
        dataset.update(shared | {"ImagePositionPatient": [0, 0, round(heights[index], 6)]})
        dataset.set_pixel_data(scan.array[index], "MONOCHROME2", 16)
    return slices


def changed(datasets, **values):
    copies = copy.deepcopy(datasets)
    for dataset in copies:
        dataset.SOPInstanceUID = uid.generate_uid()
        for keyword, value in values.items():
            setattr(dataset, keyword, value)
    return copies


def enhanced(slices):
    def item(dataset, *keywords):
        part = pydicom.Dataset()
        for keyword in keywords:
            part[keyword] = dataset[keyword]
        return [part]

    whole, shared = copy.deepcopy(slices[0]), pydicom.Dataset()
    shared.PlaneOrientationSequence = item(whole, "ImageOrientationPatient")
    shared.PixelMeasuresSequence = item(whole, "PixelSpacing", "SliceThickness")
    whole.SharedFunctionalGroupsSequence, whole.PerFrameFunctionalGroupsSequence = (
        [shared],
        [pydicom.Dataset() for _ in slices],
    )
    for frame, dataset in zip(whole.PerFrameFunctionalGroupsSequence, slices, strict=True):
        frame.PlanePositionSequence = item(dataset, "ImagePositionPatient")
        frame.PixelValueTransformationSequence = item(dataset, "RescaleSlope", "RescaleIntercept")
    for keyword in (
        "ImagePositionPatient",
        "ImageOrientationPatient",
        "PixelSpacing",
        "RescaleSlope",
        "RescaleIntercept",
    ):
        del whole[keyword]
    whole.SOPClassUID, whole.NumberOfFrames = uid.EnhancedCTImageStorage, len(slices)
    whole.PixelData = b"".join(dataset.PixelData for dataset in slices)
    return whole
