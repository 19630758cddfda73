"""Score label files against each other."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from COVIDSegLogic.imaging.boxes import box_round, copied_into_box, full_box
from COVIDSegLogic.imaging.regrid import labels_on_grid
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.io.images import image_files
from COVIDSegLogic.io.labels.folders import label_files
from COVIDSegLogic.io.labels.lost_geometry import has_lost_geometry
from COVIDSegLogic.io.labels.reader import Answers, read_labels
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.masks.metrics import hausdorff_mm
from COVIDSegLogic.support.errors import COVIDSegError
from COVIDSegLogic.support.records import OMITTED_WHEN_EMPTY, OMITTED_WHEN_NONE, Record
from COVIDSegLogic.support.threads import in_parallel

from .scoring import mean_scores, score_labels


@dataclass(frozen=True, eq=False)
class Evaluation(Record):
    """A score that the labels do not allow is None, and is absent when indexed."""

    dice: float
    precision: float
    recall: float
    volume_error_percent: float | None = field(default=None, metadata=OMITTED_WHEN_NONE)
    ground_glass_dice: float | None = field(default=None, metadata=OMITTED_WHEN_NONE)
    consolidation_dice: float | None = field(default=None, metadata=OMITTED_WHEN_NONE)
    lung_dice: float | None = field(default=None, metadata=OMITTED_WHEN_NONE)
    hausdorff_mm: float | None = None
    cases: dict[str, Any] = field(default_factory=dict, metadata=OMITTED_WHEN_EMPTY)
    """For folders, each case's own Evaluation. The scores above are then their means."""
    notices: list[str] = field(default_factory=list, metadata=OMITTED_WHEN_EMPTY)


def evaluate(prediction: Path, truth: Path, answers: Answers = None) -> Evaluation:
    if prediction.is_file() or truth.is_file() or _is_one_case(truth) or not truth.exists():
        return _score(prediction, truth, answers)
    predicted, real = _cases(prediction), _cases(truth)
    if missing := sorted(real.keys() - predicted.keys()):
        raise COVIDSegError(f"{prediction} has no prediction for {', '.join(missing[:5])}. Name the cases alike.")
    cases = {name: _score(predicted[name], path, answers) for name, path in real.items()}
    defined = [{key: value for key, value in scores.items() if isinstance(value, float)} for scores in cases.values()]
    means: dict[str, Any] = mean_scores(defined)
    notices = [notice for scores in cases.values() for notice in scores.notices]
    return Evaluation(**means, cases=cases, notices=list(dict.fromkeys(notices)))


def _is_one_case(folder: Path) -> bool:
    return folder.is_dir() and bool(image_files(folder).keys() & {"ct", "lesion", "pattern", "segmentation.seg"})


def _cases(folder: Path) -> dict[str, Path]:
    found = {stem.removesuffix(".seg"): path for stem, path in image_files(folder).items()}
    found |= {path.stem.lower(): path for path in sorted(folder.glob("*.dcm"))}
    found |= {path.name.lower(): path for path in sorted(folder.iterdir()) if path.is_dir() and label_files(path)}
    if not found:
        raise COVIDSegError(f"{folder} holds no labels. Give a label file, or a folder of them or of case folders.")
    return found


def _score(prediction: Path, truth: Path, answers: Answers) -> Evaluation:
    real, predicted, notices = _read_both(truth, prediction, answers)
    # Slicer crops its files, and what lies outside the truth's crop is a false positive all the same.
    grid = _covering(real.grid, predicted.grid)
    predicted, real = _on(predicted, grid), _on(real, grid)
    box = box_round(real.lesion, predicted.lesion)
    drawn = np.maximum(real.lesion[box], predicted.lesion[box]) != UNLABELLED
    if drawn.shape == grid.shape and not drawn.any():
        raise COVIDSegError(f"{prediction} and {truth} have no drawn voxel in common, so there is nothing to score.")
    distance = hausdorff_mm((predicted.lesion[box] > 0) & drawn, (real.lesion[box] > 0) & drawn, grid.affine)
    scores: dict[str, Any] = score_labels(predicted, real, with_lungs=bool(predicted.kinds_in(Layer.LUNGS)))
    return Evaluation(**scores, hausdorff_mm=distance, notices=notices)


def _read_both(truth: Path, prediction: Path, answers: Answers) -> tuple[Labels, Labels, list[str]]:
    """Where the truth's folder has its scan, that places both. Else one that lost its geometry takes the other's."""
    if truth.is_dir() and "ct" in image_files(truth):
        scan = read_scan(truth)
        real, predicted = in_parallel(lambda path: read_labels(path, scan, answers), (truth, prediction))
    else:
        real, predicted = in_parallel(lambda path: read_labels(path, answers=answers), (truth, prediction))
        # The one with voxels of 1 mm is the bare array, if both lie at the origin.
        if has_lost_geometry(real.grid, predicted.grid) and np.allclose(real.grid.spacing, 1):
            real = read_labels(truth, predicted.grid, answers)
        elif has_lost_geometry(predicted.grid, real.grid):
            predicted = read_labels(prediction, real.grid, answers)
    for path, labels in ((truth, real), (prediction, predicted)):
        if not labels.kinds_in(Layer.LESION):
            raise COVIDSegError(
                f"{path} has no lesion segment, so there is nothing to score. Give the lesions' labels."
            )
    return real, predicted, real.notices + predicted.notices


def _covering(grid: Grid, other: Grid) -> Grid:
    corners = grid.to_index(other.to_lps(other.corners)).round().astype(int)
    box = tuple(
        slice(min(0, axis.min()), max(size, axis.max() + 1)) for axis, size in zip(corners.T, grid.shape, strict=True)
    )
    if any(
        side.stop <= axis.min() or axis.max() < 0 for side, axis in zip(full_box(grid.shape), corners.T, strict=True)
    ):
        raise COVIDSegError("The two sets of labels lie in different places. Check that both are of the same scan.")
    return grid.cropped(box)


def _on(labels: Labels, grid: Grid) -> Labels:
    if labels.grid.matches(grid):
        return labels
    layers = (
        copied_into_box(*labels_on_grid(Volume(layer, labels.grid), grid), full_box(grid.shape))
        for layer in (labels.lesion, labels.lungs)
    )
    return Labels(next(layers), next(layers), grid, labels.kinds)
