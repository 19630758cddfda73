"""Dice against clicks, for a simulated reader on the patients that the default model was not trained on."""

import dataclasses
import itertools
import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import COVIDSegLogic as engine
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.hounsfield import fingerprint
from COVIDSegLogic.metrics import dice
from COVIDSegLogic.volume import moved, whole
from training.collection import load_case
from training.dataset import find_cases
from training.simulated_reader import corrections

from ..real_data import LEFT_OUT, unpack


def recovered(draft, scan, truth):
    """Wipe each of the five largest lesions that are in reach from the probabilities, and click it once."""
    pieces, _ = ndimage.label(truth[draft.box])
    cm3 = np.bincount(pieces[pieces > 0]) * scan.grid.voxel_mm3 / 1000
    for number in [number for number in np.argsort(-cm3) if cm3[number] < 100][:5]:
        lesion = moved(pieces == number, draft.box, whole(truth.shape))
        near = ndimage.maximum_filter(pieces == number, 2 * np.ceil(4 / scan.grid.spacing).astype(int) + 1)
        wiped = Revision(dataclasses.replace(draft, packed=np.where(near, draft.packed & 0xFF, draft.packed)))
        _, after = next(corrections(wiped, scan, (wiped.labels.lesion > 0) | lesion))
        yield dice(after.labels.lesion != wiped.labels.lesion, lesion)


with tempfile.TemporaryDirectory() as folder:
    unpack(folder, *LEFT_OUT)
    curves, found = [], []
    for case in find_cases(Path(folder) / "volumes"):
        scan, labels = load_case(case)
        assert fingerprint(scan) not in engine.models()["default"].fingerprints
        truth, draft = labels.lesion > 0, Revision(engine.segment(scan).draft)
        revisions = itertools.chain(
            [draft], (revision for _, revision in itertools.islice(corrections(draft, scan, truth), 10))
        )
        curves.append([dice(revision.labels.lesion > 0, truth) for revision in revisions])
        print(case.name, *(f"{score:.3f}" for score in curves[-1]), flush=True)
        found += recovered(draft.draft, scan, truth)
    scores = np.array(curves)
    removed = (scores[:, -1] - scores[:, 0]) / (1 - scores[:, 0])
    print("mean", *(f"{score:.3f}" for score in scores.mean(axis=0)))
    print(f"Ten clicks remove {removed.mean():.1%} of the error; by case:", *(f"{share:.1%}" for share in removed))
    print(f"The worst click changes Dice by {np.diff(scores).min():+.4f}")
    print(f"One click on each of {len(found)} wiped lesions draws it at a median Dice of {np.median(found):.2f}")
