"""The two 3D networks, and what they take and give. Both work on upright volumes."""

from torch import Tensor

from .volume_unet import VolumeUNet

VOXEL_MM = 4.0
DENSEST_HU = 1000
"""Voxels are clipped to this before they are averaged, so that metal does not spread."""
WINDOW_HU = (-1024.0, 250.0)
LOBE_FIELD_VOXELS = (80, 64, 80)
"""The lobe network sees the lungs in the middle of a box of at least this size."""


def anatomy_network() -> VolumeUNet:
    """From `anatomy_input` to a logit each for the left lung, the right lung and the airway."""
    return VolumeUNet(1, 3, (16, 48, 64, 64, 64))


def anatomy_input(hu: Tensor) -> Tensor:
    low, high = WINDOW_HU
    return (hu.clamp(low, high) - low) * (2 / (high - low)) - 1


def lobe_network() -> VolumeUNet:
    """From each voxel's share of left and of right lung to a logit for each fissure, which is zero on it.

    They are positive in the left lower lobe, in the right lower lobe, and in the right middle lobe as against the
    right upper.
    """
    return VolumeUNet(2, 3, (8, 32, 48, 64, 64))
