"""Join the two passes. The anatomy pass says where lung can be, and the slice network draws its edge."""

import torch
from scipy import ndimage
from torch import Tensor

from ..support.errors import NoLungsError
from .anatomy import SMALLEST_LUNGS_CM3, Anatomy
from .slice_pass import Prediction

_POSSIBLY_LUNG = 0.25
_SURELY_LUNG = 0.8


def lungs_within(anatomy: Anatomy, found: Prediction) -> Tensor:
    """The lung probability, lesions included: positive in the left lung and negative in the right."""
    assert found.lung is not None
    lungs = anatomy.lungs
    # Bronchi within a lung count as lung, as they do where people outline it.
    between_lungs = ndimage.uniform_filter(lungs, 5) < 0.5
    possible = ndimage.maximum_filter(lungs > _POSSIBLY_LUNG, 3) * (1 - anatomy.airway * between_lungs)
    sure = ndimage.minimum_filter(lungs > _SURELY_LUNG, 3)
    leftness = anatomy.left - anatomy.right
    leftness += ndimage.uniform_filter(leftness, 5) / 10
    values = torch.maximum(found.lung, found.lesion)
    values = torch.maximum(values, found.region.enlarged(sure, values.device), out=values)
    values.mul_(found.region.enlarged(possible, values.device) > 0.5)
    # Gas in an abdomen may pass for lung on coarse voxels, but the slice network then confirms little of it.
    if int(torch.count_nonzero(values > 0.5)) * found.region.spacing.prod() / 1000 < SMALLEST_LUNGS_CM3:
        raise NoLungsError
    return values.copysign_(found.region.enlarged(leftness, values.device))
