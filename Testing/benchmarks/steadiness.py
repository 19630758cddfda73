"""How the shipped model's volume moves with kernel, dose and thickness, on chests that it has not seen."""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.metrics import dice

from ..real_data import unpack
from ..simulated_scans import thickened

NOISE_HU = 120
DISEASED = ("ricord_082", "ctmd_cap002", "lidc_0003", "lidc_0004", "lidc_0007")
CLEAR = ("lidc_0005", "lidc_0009", "thca_a4ma")


def volume_changes(scan, labels, segmenter, random):
    """In percent, for a softer kernel, a lower dose and, where the slices are thin, thicker ones."""
    hu, spacing = scan.array.astype(np.float32), scan.grid.spacing
    variants = {
        "kernel": Volume(ndimage.gaussian_filter(hu, (0, *(0.7 / spacing[1:])), truncate=2), scan.grid),
        "noise": Volume(hu + NOISE_HU * random.standard_normal(hu.shape, np.float32), scan.grid),
        **({"thickness": thickened(scan, 5)} if spacing[0] < 2 else {}),
    }
    before = max(cm3_of(labels), 1e-3)
    return {
        f"{name}_change_percent": 100
        * abs(cm3_of(segmenter.segment(variant, anatomy=labels.lobes is not None).labels) / before - 1)
        for name, variant in variants.items()
    }


def cm3_of(labels):
    return np.count_nonzero(labels.lesion) * labels.grid.voxel_mm3 / 1000


if __name__ == "__main__":
    shipped = Segmenter()
    with tempfile.TemporaryDirectory() as folder:
        unpack(Path(folder), *DISEASED, *CLEAR)
        for name in (*DISEASED, *CLEAR):
            chest = read_scan(next(Path(folder).glob(f"*/{name}"))).volume
            assert fingerprint(chest) not in shipped.model.card.fingerprints
            found, figures = shipped.segment(chest).labels, {}
            if name in DISEASED:
                figures = volume_changes(chest, found, shipped, np.random.default_rng(0))
                plain = shipped.segment(chest, plain=True).labels
                figures["dice_against_float32"] = dice(found.lesion > 0, plain.lesion > 0)
            print(
                name, f"{cm3_of(found):.1f} cm³", {key: round(value, 3) for key, value in figures.items()}, flush=True
            )
