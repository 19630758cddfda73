"""A left and a right lung from the slice network alone, for scans too short for the anatomy pass."""

import numpy as np
import torch
from scipy import ndimage
from torch import Tensor

from ..imaging.body import BODY_ABOVE_HU, THINNEST_BODY_MM, body_in
from ..imaging.boxes import Array
from ..support.errors import NoLungsError
from .devices import sent
from .slice_pass import Prediction

_SURELY_LUNG_MM2 = 8000
_LEAST_ENCLOSED = 0.7
_LEAST_WALLED = 0.45
_LEAST_IN_BODY = 0.5
_SMALLEST_LUNG_MM2 = 800
_SMALLEST_SHARE = 0.02
_COST_PER_MM_OFF_CENTRE = 0.004
_LONGEST_STEP = 3
_COST_PER_STEP = 0.3


def sided_lungs(found: Prediction) -> Tensor:
    """The lung probability, lesions included: positive in the left lung and negative in the right."""
    assert found.lung is not None
    values = torch.maximum(found.lung, found.lesion)
    above_half = values > 0.5
    kept = without_strays(above_half.cpu().numpy(), found.hu, found.region.spacing[1:])
    is_lung = torch.from_numpy(kept).to(values.device)
    left = left_side(values * is_lung, _leftward_mm(found))
    return values.mul_(left.to(torch.int8).mul_(2).sub_(1).mul_(is_lung == above_half))


def _leftward_mm(found: Prediction) -> Tensor:
    """How far each voxel lies to the patient's left of the body's middle."""
    working = found.region.working
    steps = working.scan.affine[0, :3] * working.scan.shape / working.shape
    slices, rows, columns = (
        sent(index * step, found.hu.device) for index, step in zip(np.ogrid[found.region.box], steps, strict=True)
    )
    leftward = slices + rows + columns
    return leftward - leftward[found.hu > BODY_ABOVE_HU].mean()


def without_strays(lungs: Array, hu: Tensor, pixel_mm: Array) -> Array:
    """Drop small pockets of gas, the table and clothes. Raises if nothing like a lung is left."""
    pieces, _ = ndimage.label(lungs)
    numbers = pieces[lungs]
    sizes = np.bincount(numbers, minlength=1)
    wanted = sizes > _SMALLEST_SHARE * sizes.max()
    # Counting along axes is many times slower.
    slices = np.repeat(np.arange(len(lungs)), [np.count_nonzero(plane) for plane in lungs])
    for number in np.flatnonzero(wanted):
        widest = np.bincount(slices[numbers == number]).argmax()
        solid = lungs[widest] | (hu[widest] > BODY_ABOVE_HU).cpu().numpy()
        wanted[number] = _is_in_body(pieces[widest] == number, solid, pixel_mm)
    kept = np.array(lungs)
    kept[lungs] = wanted[numbers]
    if max(map(np.count_nonzero, kept)) * pixel_mm.prod() < _SMALLEST_LUNG_MM2:
        raise NoLungsError
    return kept


def _is_in_body(piece: Array, solid: Array, pixel_mm: Array) -> bool:
    body = body_in(solid, pixel_mm)
    if body[piece].mean() < _LEAST_IN_BODY:
        return False
    rim = ndimage.maximum_filter(piece, np.ceil(THINNEST_BODY_MM / pixel_mm).astype(int).tolist()) & ~piece
    # A large lung may be cut open by a small field of view, but a pillow touches the body on one side only.
    # A small piece that lies open is clothing.
    if piece.sum() * pixel_mm.prod() > _SURELY_LUNG_MM2:
        return bool(solid[rim].mean() > _LEAST_WALLED)
    return bool(body[rim].mean() > _LEAST_ENCLOSED)


def left_side(lungs: Tensor, off_centre_mm: Tensor) -> Tensor:
    """True on the patient's left of the cheapest path from front to back in each slice.

    A path pays for the lung that it crosses and for straying from the body's middle. It runs through the mediastinum
    and cuts where the lungs touch, and a single lung stays on its own side.
    """
    slices, rows, columns = lungs.shape
    totals = lungs.new_full((rows, slices, columns + 2 * _LONGEST_STEP), torch.inf)
    inside = totals[..., _LONGEST_STEP:-_LONGEST_STEP]
    inside.transpose(0, 1).copy_(off_centre_mm).abs_().mul_(_COST_PER_MM_OFF_CENTRE).add_(lungs)
    steps = torch.arange(-_LONGEST_STEP, _LONGEST_STEP + 1, device=lungs.device)
    step_costs = _COST_PER_STEP * steps.abs()
    for options, row in zip(totals.unfold(2, columns, 1), inside[1:], strict=False):
        row.add_((options + step_costs[:, None]).amin(dim=1))
    path = [totals[-1].argmin(dim=1, keepdim=True)]
    for row in totals.unbind()[-2::-1]:
        before = path[-1] + steps
        path.append(before.gather(1, (row.gather(1, before) + step_costs).argmin(dim=1, keepdim=True)))
    return torch.arange(columns, device=lungs.device) > torch.stack(path[::-1], dim=1) - _LONGEST_STEP
