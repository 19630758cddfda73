"""Correct the two things that the slice network gets wrong for want of the third dimension."""

import dataclasses

import numpy as np
import torch
from scipy import ndimage

from .anatomy import Anatomy
from .slice_pass import Prediction

_SOLID_ABOVE_HU = -350
_CONSOLIDATION_ABOVE_HU = -300
_SMALLEST_SOLID_CM3 = 30
_THINNEST_THICK_SLICE_MM = 2.9
_TISSUE_ABOVE_HU, _AERATED_BELOW_HU = -250, -600
_DOME_WEAKENING = 0.3


def with_solid_lung(anatomy: Anatomy, found: Prediction) -> Prediction:
    """Add lung that has no air left. In one slice it looks like liver, so the slice network leaves it out."""
    solid = (anatomy.lungs > 0.5) & (anatomy.hu > _SOLID_ABOVE_HU)
    pieces, _ = ndimage.label(ndimage.minimum_filter(solid, 3))
    sizes_cm3 = np.bincount(pieces[pieces > 0], minlength=1) * anatomy.spacing.prod() / 1000
    if sizes_cm3.max() < _SMALLEST_SOLID_CM3:
        return found
    share = anatomy.lungs * ndimage.maximum_filter((sizes_cm3 >= _SMALLEST_SOLID_CM3)[pieces], 7)
    added = found.region.enlarged(share, found.hu.device).mul_(found.hu > _SOLID_ABOVE_HU)
    consolidation = found.consolidation
    if consolidation is not None:
        consolidation = torch.where(added > 0.5, (found.hu > _CONSOLIDATION_ABOVE_HU).float(), consolidation)
    return dataclasses.replace(found, lesion=torch.maximum(found.lesion, added), consolidation=consolidation)


def without_domes(found: Prediction) -> Prediction:
    """A thick slice through the top of the diaphragm is part lung and part liver, which looks like ground-glass.

    Such a patch is one slice thick, and most of it has tissue below and clear lung above.
    """
    if found.region.spacing[0] < _THINNEST_THICK_SLICE_MM:
        return found
    hu, drawn = found.hu.cpu().numpy(), (found.lesion > 0.5).cpu().numpy()
    lesion = found.lesion.clone()
    for index in range(1, len(hu) - 1):
        below, above = index - 1, index + 1
        on_tissue = (hu[below] > _TISSUE_ABOVE_HU) & ~drawn[below] & (hu[above] < _AERATED_BELOW_HU) & ~drawn[above]
        patches, count = ndimage.label(drawn[index])
        inside, sizes = (
            np.bincount(patches[mask], minlength=count + 1) for mask in (drawn[index] & on_tissue, drawn[index])
        )
        if (is_dome := inside > sizes / 2).any():
            lesion[index][torch.from_numpy(is_dome[patches]).to(lesion.device)] *= _DOME_WEAKENING
    return dataclasses.replace(found, lesion=lesion)
