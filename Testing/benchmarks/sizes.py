"""A small and a large DICOM series."""

import numpy as np
import pydicom
from pydicom.uid import ExplicitVRLittleEndian, generate_uid

from COVIDSegLogic.io.scan import read_scan

from ..real_data import unpack

LARGE = 800


def small_and_large(folder):
    """By their numbers of slices. The large one is a real chest with severe disease, at a finer step."""
    unpack(folder, "coronacases_003")
    small, large = folder / "dicom" / "lungdx_a0002_soft", folder / "large" / "series"
    chest, header = read_scan(folder / "volumes" / "coronacases_003").volume, pydicom.dcmread(min(small.iterdir()))
    large.mkdir(parents=True)
    step = chest.grid.spacing[0] * len(chest.array) / LARGE
    header.file_meta.TransferSyntaxUID, header.SeriesInstanceUID = ExplicitVRLittleEndian, generate_uid()
    header.PixelSpacing = [round(float(size), 6) for size in chest.grid.spacing[1:]]
    header.SliceThickness, header.RescaleSlope, header.RescaleIntercept = step, 1, 0
    header.PixelRepresentation, header.BitsStored, header.HighBit = 1, 16, 15
    for number in range(LARGE):
        header.SOPInstanceUID, header.InstanceNumber = generate_uid(), number + 1
        header.ImagePositionPatient = [0, 0, number * step]
        header.PixelData = chest.array[number * len(chest.array) // LARGE].astype(np.int16).tobytes()
        header.save_as(large / f"{number}.dcm")
    return {30: small, LARGE: large}
