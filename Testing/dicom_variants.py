"""Make other DICOM series out of a real one."""

import copy

import pydicom
from pydicom import uid


def save(datasets, folder, prefix="IM"):
    folder.mkdir(parents=True, exist_ok=True)
    for number, dataset in enumerate(datasets):
        dataset.save_as(folder / f"{prefix}{number * 7 % 1000:03}", enforce_file_format=True)
    return folder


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
