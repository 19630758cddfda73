"""A segmentation on the scan's own grid."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable
from dataclasses import astuple, dataclass, field, replace
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from ..imaging.boxes import Array, Box
from ..imaging.volume import Grid
from ..support.threads import by_slice, in_parallel
from . import run_lengths
from .kinds import ESTIMATED_TAG, KIND_TAG, SOURCE_TAG, Kind, Layer

UNLABELLED = 255


@dataclass(frozen=True)
class VoxelRange:
    """How many voxels of lesion a model drew, and between how many the truth is likely to lie."""

    low: int
    drawn: int
    high: int


@dataclass(frozen=True)
class Source:
    """The model that drafted some labels, and their digest before anyone touched them."""

    model_name: str
    model_hash: str
    draft_digest: str = ""
    voxels: VoxelRange | None = None

    def to_tag(self) -> str:
        # Quoting keeps out the bar that separates Slicer's tags.
        words = [quote(self.model_name), self.model_hash, self.draft_digest]
        return " ".join(["2", *words, *map(str, astuple(self.voxels))] if self.voxels else ["1", *words])

    @classmethod
    def from_tag(cls, tag: str) -> Source | None:
        match tag.split(" "):
            case ["1", name, model_hash, draft_digest]:
                return cls(unquote(name), model_hash, draft_digest)
            case ["2", name, model_hash, draft_digest, low, drawn, high] if all(map(str.isdecimal, (low, drawn, high))):
                return cls(unquote(name), model_hash, draft_digest, VoxelRange(int(low), int(drawn), int(high)))
        return None


@dataclass(frozen=True, eq=False)
class Redrawn:
    """Voxels that may have changed, with each layer's values at them."""

    indices: Array
    before: dict[Layer, Array]
    after: dict[Layer, Array]

    def replaced_in(self, layer: Layer) -> tuple[Array, Array]:
        """The voxels of a layer that did change, and the values that they had."""
        if layer not in self.before:
            return self.indices[:0], np.zeros(0, np.uint8)
        changed = self.before[layer] != self.after[layer]
        return self.indices[changed], self.before[layer][changed]


class Part(NamedTuple):
    """The voxels where `array`, which fills `box`, has `value`."""

    kind: Kind
    array: Array
    box: Box
    value: int


@dataclass(eq=False)
class Labels:
    """Layers of `Kind.label`. Training labels may hold UNLABELLED on voxels that nobody drew."""

    lesion: Array
    lungs: Array
    grid: Grid
    kinds: set[Kind] = field(default_factory=set)
    """The segments that exist, empty ones too."""
    source: Source | None = None
    lobes: Array | None = None
    lobes_are_estimated: bool = False
    """They rest on the lungs' shape wherever the CT shows no fissure."""
    notices: list[str] = field(default_factory=list)
    """What the user should know of how they were read."""

    @classmethod
    def empty(cls, grid: Grid) -> Labels:
        return cls(np.zeros(grid.shape, np.uint8), np.zeros(grid.shape, np.uint8), grid)

    def copy(self) -> Labels:
        lobes = None if self.lobes is None else self.lobes.copy()
        return replace(self, lesion=self.lesion.copy(), lungs=self.lungs.copy(), lobes=lobes, kinds=set(self.kinds))

    def cropped(self, box: Box) -> Labels:
        lobes = None if self.lobes is None else self.lobes[box]
        return Labels(self.lesion[box], self.lungs[box], self.grid.cropped(box), self.kinds, lobes=lobes)

    def layer(self, layer: Layer) -> Array:
        if layer == Layer.LOBES:
            return np.broadcast_to(np.uint8(0), self.grid.shape) if self.lobes is None else self.lobes
        return self.lesion if layer == Layer.LESION else self.lungs

    @property
    def layers(self) -> list[Layer]:
        return [layer for layer in Layer if layer != Layer.LOBES or self.lobes is not None]

    def at(self, indices: Array) -> dict[Layer, Array]:
        """Each layer's values at these flat indices."""
        return {layer: self.layer(layer).ravel()[indices] for layer in self.layers}

    def kinds_in(self, layer: Layer) -> list[Kind]:
        return sorted((kind for kind in self.kinds if kind.layer == layer), key=lambda kind: kind.label)

    def paint(self, kind: Kind, array: Array, box: Box, value: int, before: Labels | None = None) -> None:
        """Add the voxels where `array`, which fills `box`, has `value`.

        Where two kinds claim a voxel, the one that did not have it `before` was drawn last and takes it. Failing that,
        paint in the order of `Kind`.
        """
        self.kinds.add(kind)
        if kind.layer == Layer.LOBES and self.lobes is None:
            self.lobes = np.zeros(self.grid.shape, np.uint8)
        earlier = before.layer(kind.layer)[box] if before else None
        layer = self.layer(kind.layer)[box]

        def paint_slice(index: int) -> None:
            mask = array[index] == value
            if not len(filled := np.flatnonzero(mask.any(axis=1))):
                return
            rows = slice(filled[0], filled[-1] + 1)
            mask, target = mask[rows], layer[index, rows]
            if earlier is not None:
                mask &= (target == 0) | (earlier[index, rows] != kind.label)
            # Arithmetic, because masked assignment is several times slower.
            np.maximum(target * ~mask, mask.view(np.uint8) * np.uint8(kind.label), out=target)

        # Slice by slice, the temporary masks stay in the cache.
        by_slice(paint_slice, len(array))

    def paint_all(self, parts: Iterable[Part]) -> None:
        """An array that already is a whole layer becomes that layer, without a copy."""
        in_order = sorted(parts, key=lambda part: list(Kind).index(part.kind))
        for layer in Layer:
            own = [part for part in in_order if part.kind.layer == layer]
            if own and self._is_whole_layer(own):
                setattr(self, layer, own[0].array)
                self.kinds |= {part.kind for part in own}
            else:
                for part in own:
                    self.paint(*part)

    def _is_whole_layer(self, parts: list[Part]) -> bool:
        """Whether one array holds them all under their kinds' labels and nothing else, for a layer not yet begun."""
        array = parts[0].array
        return (
            not self.kinds_in(parts[0].kind.layer)
            and all(part.array is array and part.value == part.kind.label for part in parts)
            and array.shape == self.grid.shape
            and array.dtype == np.uint8
            and array.flags.carray
            and not any(np.may_share_memory(array, self.layer(layer)) for layer in self.layers)
            and {part.value for part in parts} >= set(range(1, int(array.max()) + 1))
        )

    def right_handed(self, layer: Layer) -> Array:
        """Slicer reverses the slices of a left-handed volume as it loads it. This view is the same before and after."""
        return self.layer(layer)[:: 1 if self.grid.is_right_handed else -1]

    def digest(self, lesions_and_lungs: str = "") -> str:
        """Equal for equal voxels. It is quicker if given `digest_without_lobes`."""
        digest = lesions_and_lungs or self.digest_without_lobes()
        if self.lobes is None:
            return digest
        return hashlib.sha256(digest.encode() + self._coded(Layer.LOBES)).hexdigest()

    def digest_without_lobes(self) -> str:
        return hashlib.sha256(b"|".join(in_parallel(self._coded, (Layer.LESION, Layer.LUNGS)))).hexdigest()

    def is_untouched_draft(self, lesions_and_lungs: str = "") -> bool:
        """Whether the lesions and lungs are as the model drew them. It is quicker if given `digest_without_lobes`."""
        if self.source is None:
            return False
        return self.source.draft_digest == (lesions_and_lungs or self.digest_without_lobes())

    def _coded(self, layer: Layer) -> bytes:
        return run_lengths.encode(self.right_handed(layer)).tobytes()


def segment_tags(kind: Kind, labels: Labels) -> dict[str, str]:
    tags = {KIND_TAG: kind.key, "TerminologyEntry": kind.terminology}
    if kind.layer == Layer.LOBES and labels.lobes_are_estimated:
        tags[ESTIMATED_TAG] = "shape"
    return tags | ({SOURCE_TAG: labels.source.to_tag()} if labels.source else {})
