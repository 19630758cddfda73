"""Rule-derived lung labels, for slices that have none: air inside the body, joined with the lesions."""

import numpy as np
from scipy import ndimage

from COVIDSegLogic.imaging.body import body_in
from COVIDSegLogic.imaging.boxes import Array

_AIR_BELOW_HU = -550
_LARGEST_AIRWAY_MM2 = 900
_AIRWAY_REACH_MM = 25
_IN_PLANE = ndimage.generate_binary_structure(2, 1)


def rule_derived_lungs(hu: Array, lesion: Array, pixel_mm2: float) -> tuple[Array, Array]:
    """The lungs, and where the rule can be trusted."""
    air = ndimage.gaussian_filter(hu.astype(np.float32), (0, 1, 1)) < _AIR_BELOW_HU
    body = np.stack([body_in(plane, np.full(2, np.sqrt(pixel_mm2))) for plane in ~air | lesion])
    parts, _ = ndimage.label(body & (air | lesion))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    # In a volume, small separate pockets are bowel gas. In one slice they may as well be lung.
    kept = (sizes > (0.1 * sizes.max() if len(hu) > 1 else 0))[parts] | lesion
    lungs, trusted = np.zeros_like(kept), np.ones_like(kept)
    for index in np.flatnonzero(kept.any(axis=(1, 2))):
        pieces, _ = ndimage.label(kept[index])
        small = (np.bincount(pieces.ravel()) * pixel_mm2 < _LARGEST_AIRWAY_MM2)[pieces] & kept[index]
        large = kept[index] & ~small
        small[:, _central_columns(body[index], pixel_mm2)] = False
        lungs[index] = ndimage.binary_fill_holes(large | ndimage.binary_closing(large, _IN_PLANE, 2)) | lesion[index]
        # The hila and dense bands along the pleura are a matter of judgement.
        bays = ndimage.binary_closing(lungs[index], _IN_PLANE, 8) & ~lungs[index]
        doubtful = ndimage.binary_dilation(small, _IN_PLANE) | bays | _cut_open(air[index], body[index], lesion[index])
        trusted[index] = ~doubtful | lesion[index]
    return lungs, trusted


def _central_columns(body: Array, pixel_mm2: float) -> Array:
    """Where small pockets of air are surely the trachea, the bronchi or the oesophagus."""
    columns = np.arange(body.shape[1])
    middle = columns @ body.sum(axis=0) / max(1, body.sum())
    return np.asarray(np.abs(columns - middle) * np.sqrt(pixel_mm2) < _AIRWAY_REACH_MM)


def _cut_open(air: Array, body: Array, lesion: Array) -> Array:
    """Air that touches a lesion yet seems to be outside the body: a lung that the picture's edge has opened."""
    pieces, _ = ndimage.label(air & ~body)
    touching = pieces[ndimage.binary_dilation(lesion, _IN_PLANE, 3)]
    return np.isin(pieces, touching[touching > 0])
