"""A segmentation on the scan's own grid."""

from __future__ import annotations

import hashlib
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

import numpy as np

from ..imaging.boxes import Array, Box
from ..imaging.volume import Grid
from . import run_lengths
from .kinds import Kind, Layer

UNLABELLED = 255


@dataclass(frozen=True)
class Source:
    """The model that drafted some labels, and their digest before anyone touched them."""

    model_name: str
    model_hash: str
    draft_digest: str = ""

    def to_tag(self) -> str:
        # Quoting keeps out the bar that separates Slicer's tags.
        return " ".join(["1", quote(self.model_name), self.model_hash, self.draft_digest])

    @classmethod
    def from_tag(cls, tag: str) -> Source | None:
        match tag.split(" "):
            case ["1", name, model_hash, draft_digest]:
                return cls(unquote(name), model_hash, draft_digest)
        return None


@dataclass(eq=False)
class Labels:
    """Two layers of `Kind.label`. Training labels may hold UNLABELLED on slices that nobody drew."""

    lesion: Array
    lungs: Array
    grid: Grid
    kinds: set[Kind] = field(default_factory=set)
    """The segments that exist, empty ones too."""
    source: Source | None = None

    @classmethod
    def empty(cls, grid: Grid) -> Labels:
        return cls(np.zeros(grid.shape, np.uint8), np.zeros(grid.shape, np.uint8), grid)

    def cropped(self, box: Box) -> Labels:
        return Labels(self.lesion[box], self.lungs[box], self.grid.cropped(box), self.kinds)

    def layer(self, layer: Layer) -> Array:
        return self.lesion if layer == Layer.LESION else self.lungs

    def kinds_in(self, layer: Layer) -> list[Kind]:
        return sorted((kind for kind in self.kinds if kind.layer == layer), key=lambda kind: kind.label)

    def paint(self, kind: Kind, array: Array, box: Box, value: int, before: Labels | None = None) -> None:
        """Add the voxels where `array`, which fills `box`, has `value`.

        Where two kinds claim a voxel, the one that did not have it `before` was drawn last and takes it. Failing that,
        paint in the order of `Kind`.
        """
        self.kinds.add(kind)
        earlier = before.layer(kind.layer)[box] if before else None
        # Slice by slice, the temporary masks stay in the cache.
        for index, (target, plane) in enumerate(zip(self.layer(kind.layer)[box], array, strict=True)):
            mask = plane == value
            if not mask.any():
                continue
            if earlier is not None:
                mask &= (target == 0) | (earlier[index] != kind.label)
            # Arithmetic, because masked assignment is several times slower.
            np.maximum(target * ~mask, mask.view(np.uint8) * np.uint8(kind.label), out=target)

    def right_handed(self, layer: Layer) -> Array:
        """Slicer reverses the slices of a left-handed volume as it loads it. This view is the same before and after."""
        return self.layer(layer)[:: 1 if self.grid.is_right_handed else -1]

    def digest(self) -> str:
        """Equal for equal voxels."""
        coded = (run_lengths.encode(self.right_handed(layer)).tobytes() for layer in Layer)
        return hashlib.sha256(b"|".join(coded)).hexdigest()

    def is_untouched_draft(self) -> bool:
        return self.source is not None and self.source.draft_digest == self.digest()
