"""MetaImage files: .mha, and .mhd with its voxels beside it."""

from pathlib import Path

import numpy as np
import SimpleITK

from ..imaging.volume import Grid, Volume, check_size
from ..support.errors import COVIDSegError


def read_metaimage(path: Path) -> list[Volume]:
    reader = SimpleITK.ImageFileReader()
    reader.SetImageIO("MetaImageIO")
    reader.SetFileName(str(path))
    reader.ReadImageInformation()
    if reader.GetDimension() != 3:
        raise COVIDSegError(f"{path} is not a 3D image. Export one 3D volume.")
    check_size((*reader.GetSize(), reader.GetNumberOfComponents()), str(path))
    ijk_to_lps = np.eye(4)
    ijk_to_lps[:3] = np.column_stack(
        [np.reshape(reader.GetDirection(), (3, 3)) * reader.GetSpacing(), reader.GetOrigin()]
    )
    grid = Grid.from_ijk(reader.GetSize()[::-1], ijk_to_lps)
    channels = SimpleITK.GetArrayFromImage(reader.Execute()).reshape(*grid.shape, -1)
    return [Volume(np.ascontiguousarray(layer), grid) for layer in np.moveaxis(channels, -1, 0)]
