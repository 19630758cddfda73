"""Make patches look as if from other scanners, kernels, doses and stages of disease."""

import functools

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from COVIDSegLogic.imaging.hounsfield import AIR_HU, CHEST_WALL_HU
from COVIDSegLogic.inference.devices import sent
from COVIDSegLogic.inference.sharpness import blurred
from COVIDSegLogic.model.card import OUTPUTS

from ..recipes.recipe import Augmentation
from .sampling import Batch

_LESION, _LUNG, _CONSOLIDATION = map(OUTPUTS.index, ("lesion", "lung", "consolidation"))
_SOFT_TISSUE_HU = 30
_RIM_RADIUS_PIXELS = (80, 140)


def _per_patch(
    hu: Tensor, random: np.random.Generator, low: float, high: float, share: float = 1.0, otherwise: float = 0.0
) -> Tensor:
    values = np.where(random.random(len(hu)) < share, random.uniform(low, high, len(hu)), otherwise)
    return sent(values, hu.device).view(-1, 1, 1, 1)


def with_other_disease(batch: Batch, settings: Augmentation, random: np.random.Generator) -> Batch:
    hu, targets, known = batch
    per_patch = functools.partial(_per_patch, hu, random)
    if settings.transplant:
        donor = Batch(*(tensor.roll(1, 0) for tensor in batch))
        room = targets[:, _LUNG, None] * (1 - targets[:, _LESION, None]) * known[:, _LESION, None]
        graft = donor.targets[:, _LESION, None] * per_patch(1, 1, settings.transplant)
        soft = blurred(functional.max_pool2d(graft, 3, 1, 1)) * room
        hu = hu + soft * (donor.hu - hu).relu()
        graft = (graft * room)[:, 0]
        targets[:, _LESION] += graft
        for labels, given in ((targets, donor.targets), (known, donor.known)):
            labels[:, _CONSOLIDATION].lerp_(given[:, _CONSOLIDATION], graft)
    if settings.haze_hu:
        corners = sent(random.random((len(hu), 1, 2, 2)), hu.device)
        slope = functional.interpolate(corners, hu.shape[-2:], mode="bilinear", align_corners=True)
        aerated = targets[:, _LUNG, None] * (hu / AIR_HU).clamp(0, 1)
        hu = hu + per_patch(-0.4 * settings.haze_hu, settings.haze_hu, 0.5) * slope * aerated
    if settings.consolidate:
        density = per_patch(0.85, 1.0, settings.consolidate)
        lesion = targets[:, _LESION, None]
        hu = hu + density * blurred(lesion) * (_SOFT_TISSUE_HU - hu)
        changed = (density[:, 0] > 0) & (lesion[:, 0] > 0.5)
        for labels in (targets, known):
            labels[:, _CONSOLIDATION].masked_fill_(changed, 1)
    return Batch(hu, targets, known)


def from_other_scanner(batch: Batch, settings: Augmentation, random: np.random.Generator) -> Batch:
    hu, targets, known = batch
    per_patch = functools.partial(_per_patch, hu, random)
    if settings.noise_hu:
        generator = torch.Generator(hu.device).manual_seed(int(random.integers(2**63)))
        noise = torch.randn(hu.shape, generator=generator, device=hu.device)
        hu = hu + per_patch(0, settings.noise_hu, 0.5) * noise
    if settings.sharpness:
        # Patches are already a little blurred by their rotation, so sharpen further than we blur.
        hu = hu + per_patch(-0.7 * settings.sharpness, 1.5 * settings.sharpness, 0.8) * (hu - blurred(hu))
    gain = 1 + per_patch(-settings.contrast, settings.contrast)
    hu = (hu - AIR_HU) * gain + AIR_HU + per_patch(-settings.shift_hu, settings.shift_hu)
    if settings.saturation_hu:
        hu = torch.minimum(hu, per_patch(*settings.saturation_hu, 0.3, np.inf))
    if settings.field_of_view:
        size = hu.shape[-1]
        radius, angle = per_patch(*_RIM_RADIUS_PIXELS), per_patch(0, 2 * np.pi)
        to_centre = radius - per_patch(0, size / 3)
        offsets = torch.arange(size, device=hu.device) - size / 2
        distance = torch.hypot(offsets[:, None] - to_centre * angle.sin(), offsets - to_centre * angle.cos())
        outside = (distance - radius).clamp(0, 1) * per_patch(1, 1, settings.field_of_view)
        hu, targets = hu + outside * (CHEST_WALL_HU - hu), targets * (1 - outside)
    return Batch(hu, targets, known)
