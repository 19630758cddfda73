"""Dice against clicks, for a simulated reader on patients that neither the model nor the click network has seen."""

import dataclasses
import itertools

import numpy as np
from scipy import ndimage

from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.imaging.boxes import copied_into_box, full_box
from COVIDSegLogic.masks.draft import probability_of
from COVIDSegLogic.masks.metrics import dice
from training.clicks.simulated_reader import corrections
from training.data.dataset import find_cases
from training.scores.cross_validation import left_out

from ..real_data import LEFT_OUT
from .folds import data_and_models


def recovered(draft, scan, truth):
    """Wipe each of the five largest lesions that are in reach from the probabilities, and click it once."""
    pieces, _ = ndimage.label(truth[draft.box])
    cm3 = np.bincount(pieces[pieces > 0]) * scan.grid.voxel_mm3 / 1000
    for number in [number for number in np.argsort(-cm3) if cm3[number] < 100][:5]:
        lesion = copied_into_box(pieces == number, draft.box, full_box(truth.shape))
        near = ndimage.maximum_filter(pieces == number, 2 * np.ceil(4 / scan.grid.spacing).astype(int) + 1)
        wiped = Revision(dataclasses.replace(draft, packed=np.where(near, draft.packed & 0xFF, draft.packed)))
        _, after = next(corrections(wiped, scan, (wiped.labels.lesion > 0) | lesion))
        yield dice(after.labels.lesion != wiped.labels.lesion, lesion)


def curve(revision, scan, truth, clicks):
    revisions = (after for _, after in itertools.islice(corrections(revision, scan, truth), clicks))
    return [dice(one.labels.lesion > 0, truth) for one in itertools.chain([revision], revisions)]


def error_removed(before, after):
    shares = (after - before) / (1 - before)
    return f"{shares.mean():.1%} of the error; by case: {', '.join(f'{share:.1%}' for share in shares)}"


def threshold_by_volume(draft, truth):
    """Where the slider goes if the reader judges only how much lesion there should be."""
    drawn = np.sort(probability_of(draft.packed[draft.packed & 3 > 0]))
    return float(np.clip(drawn[-np.count_nonzero(truth)], 0.05, 0.95))


data, models = data_and_models()
curves, with_slider, found = [], [], []
for case, scan, labels, segmenter in left_out(
    [one for one in find_cases(data / "volumes") if one.name in LEFT_OUT], models
):
    truth, draft = labels.lesion > 0, segmenter.segment_for_scoring(scan).draft
    curves.append(curve(Revision(draft), scan, truth, 10))
    print(case.name, *(f"{score:.3f}" for score in curves[-1]), flush=True)
    with_slider.append(curve(Revision(draft, threshold_by_volume(draft, truth)), scan, truth, 9)[-1])
    found += recovered(draft, scan, truth)
scores = np.array(curves)
print("mean", *(f"{score:.3f}" for score in scores.mean(axis=0)))
print("Ten clicks remove", error_removed(scores[:, 0], scores[:, -1]))
print("The slider and nine clicks remove", error_removed(scores[:, 0], np.array(with_slider)))
print(f"The worst click changes Dice by {np.diff(scores).min():+.4f}")
print(f"One click on each of {len(found)} wiped lesions draws it at a median Dice of {np.median(found):.2f}")
