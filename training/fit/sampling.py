"""Cut random patches, turned and zoomed, from prepared cases."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.inference.preprocessing import context_reach, with_context, without_context
from COVIDSegLogic.support.errors import COVIDSegError

from ..data.prepared import CERTAIN, UNKNOWN, PreparedCase
from ..recipes.recipe import Recipe, Sampling

_PAST_LUNGS_MM = 70
_THICKEN_SHARE = 0.3
_NO_CONTEXT_SHARE = 0.1  # The search for the lungs shows the network single slices.


class Batch(NamedTuple):
    hu: Tensor
    targets: Tensor
    """(patch, class, row, column), with the classes of OUTPUTS."""
    known: Tensor


class Sampler:
    def __init__(self, cases: Sequence[PreparedCase], recipe: Recipe) -> None:
        self._cases = cases
        self._recipe = recipe
        self._slices = {case: _slices(case, recipe.sampling.by_slice) for case in cases}
        counts = np.array([len(self._slices[case]) for case in cases])
        self.slice_count = int(counts.sum())
        if not self.slice_count:
            raise COVIDSegError("These cases have no slice with a lesion to train on. Add some, or change by_slice.")
        by_patient = _chances(cases, recipe.sampling)
        self._chances = counts / counts.sum() if recipe.sampling.by_slice else by_patient

    def batch(self, random: np.random.Generator) -> Batch:
        chosen = random.choice(len(self._cases), self._recipe.sampling.batch, p=self._chances).tolist()
        patches = torch.stack([self._patch(self._cases[index], random) for index in chosen])
        hu, weighted, known = patches.tensor_split([-6, -3], dim=1)
        return Batch(hu + self._recipe.preprocessing.window_hu[0], weighted / known.clamp(min=1e-3), known)

    def _patch(self, case: PreparedCase, random: np.random.Generator) -> Tensor:
        size = self._recipe.sampling.patch
        index, *centre = self._centre(case, random)
        turn = self._turn(case, random)
        reach = np.abs(turn).sum(axis=1) * size / 2 + 1
        start = np.maximum(np.floor(centre - reach), 0).astype(int)
        window = tuple(slice(first, int(last) + 1) for first, last in zip(start, centre + reach, strict=True))
        planes = self._planes(case, index, window, random)
        # grid_sample wants (column, row), from -1 to 1 across the window.
        extent = np.array(planes.shape[1:])
        matrix = np.column_stack([turn * size / extent[:, None], (2 * (centre - start) + 1) / extent - 1])
        theta = torch.tensor(matrix[::-1, [1, 0, 2]].copy(), dtype=torch.float32)
        grid = functional.affine_grid(theta[None], [1, 1, size, size], align_corners=False)
        return functional.grid_sample(planes[None], grid, align_corners=False)[0]

    def _centre(self, case: PreparedCase, random: np.random.Generator) -> list[int]:
        sampling = self._recipe.sampling
        draw = random.random()
        shape = np.array(case.hu.shape)
        lesion, lung = case.centres[:2]
        if draw < sampling.on_lesion and len(lesion):
            centres, slices = lesion, 0
        elif draw < sampling.on_lesion + sampling.on_lung and len(lung):
            # Reaching past the lungs shows the spleen, the stomach and the neck, which look most like disease.
            centres, slices = lung, int(_PAST_LUNGS_MM / case.step_mm)
        elif sampling.by_slice:
            # A patch as large as the slice is the whole slice.
            margin = np.minimum(sampling.patch, shape[1:] - 1) // 2
            return [random.choice(self._slices[case]), *random.integers(margin, shape[1:] - margin)]
        else:
            border = shape // 8 * [0, 1, 1]
            return list(random.integers(border, shape - border))
        jitter = np.array([slices, sampling.patch // 4, sampling.patch // 4])
        voxel = np.array(np.unravel_index(random.choice(centres), case.hu.shape))
        return list(random.integers(np.maximum(voxel - jitter, 0), np.minimum(voxel + jitter + 1, shape)))

    def _turn(self, case: PreparedCase, random: np.random.Generator) -> Array:
        """From an offset (row, column) in the patch to one in the case."""
        augmentation = self._recipe.augmentation
        zoom = np.exp(random.uniform(*np.log(augmentation.zoom)))
        if len(case.hu) == 1 and case.is_labelled:
            zoom *= random.uniform(*self._recipe.sampling.single_slice_zoom)
        angle = np.radians(augmentation.rotation_degrees) * random.uniform(-1, 1)
        mirror = random.choice([-1, 1]) if augmentation.flip else 1
        stretch = 1 + augmentation.stretch * random.uniform(-1, 1, 2) if augmentation.stretch else 1
        rotation = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        return np.asarray(rotation * [1, mirror] * stretch / zoom)

    def _planes(self, case: PreparedCase, index: int, window: tuple[slice, ...], random: np.random.Generator) -> Tensor:
        """The image above its window's floor, targets times weights, and weights: each is zero off the scan."""
        most = int(self._recipe.augmentation.thickest_slice_mm / case.step_mm + 0.1)
        merged = int(random.integers(2, most + 1)) if most > 1 and random.random() < _THICKEN_SHARE else 1
        preprocessing, step_mm = self._recipe.preprocessing, case.step_mm * merged
        alone = len(case.hu) == 1 or random.random() < _NO_CONTEXT_SHARE
        reach = 0 if alone else context_reach(step_mm, preprocessing)
        offsets = np.arange(-reach * merged, (reach + 1) * merged) - merged // 2
        rows, columns = window
        indices = np.clip(index + offsets, 0, len(case.hu) - 1)
        image = (
            torch.from_numpy(case.hu[indices, rows, columns].astype(np.float32)).unflatten(0, (-1, merged)).mean(dim=1)
        )
        hu = (without_context(image, preprocessing) if alone else with_context(image, step_mm, preprocessing))[0]
        coded = case.targets[:, indices[reach * merged : (reach + 1) * merged], rows, columns]
        known = coded != UNKNOWN
        weighted = (coded * known).sum(axis=1, dtype=np.float32) / (CERTAIN * merged)
        labels = torch.from_numpy(np.concatenate([weighted, known.mean(axis=1, dtype=np.float32)]))
        return torch.cat([hu - preprocessing.window_hu[0], labels])


def _slices(case: PreparedCase, which: str) -> Array:
    if which != "lesion":
        return np.arange(len(case.hu))
    return np.flatnonzero([((plane > CERTAIN // 2) & (plane != UNKNOWN)).any() for plane in case.targets[0]])


def _chances(cases: Sequence[PreparedCase], sampling: Sampling) -> Array:
    """Patients count alike, however many scans they have."""
    scans = Counter(case.patient for case in cases)
    chances = np.array([1 / scans[case.patient] for case in cases])
    single = np.array([len(case.hu) == 1 for case in cases])
    labelled = np.array([case.is_labelled for case in cases])
    for group in (labelled, ~labelled):
        chances[group] = _shared_out(chances[group], single[group], sampling.single_slice_share)
    return _shared_out(chances, ~labelled, sampling.unlabelled_share)


def _shared_out(chances: Array, some: Array, share: float) -> Array:
    """Scaled to sum to 1, of which `some` get `share`, unless they are all or none."""
    if some.any() and not some.all():
        return np.asarray(chances * np.where(some, share / chances[some].sum(), (1 - share) / chances[~some].sum()))
    return np.asarray(chances / chances.sum())
