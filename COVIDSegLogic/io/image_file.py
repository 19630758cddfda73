"""What is read from an image file of any format."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from ..imaging.volume import Volume


@dataclass(frozen=True)
class ImageFile:
    layers: list[Volume]
    """One for each value that a voxel has."""
    fields: Mapping[str, Any] = field(default_factory=dict)
    has_orientation: bool = True
    """Without one, the grid is that of a bare array."""
