"""Dice against clicks, for a simulated reader on patients that neither the model nor the click network has seen."""

import dataclasses
import itertools
from collections import defaultdict

import numpy as np
from scipy import ndimage

from COVIDSegLogic.editing.click_network import load_click_network
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.inference.devices import choose_device
from COVIDSegLogic.metrics import dice
from COVIDSegLogic.volume import moved, whole
from training.checkpoint import to_safetensors
from training.clicks.examples import examples
from training.clicks.fitting import fit
from training.clicks.simulated_reader import corrections, threshold_by_volume
from training.cross_validation import left_out
from training.dataset import find_cases

from .folds import data_and_models


def network_without(half):
    """Trained on the scans that the other fold models leave out, and kept beside them."""
    path = half[0].with_name(f"clicks-without-{half[0].name}.safetensors")
    if not path.exists():
        others = [model for model in models if model not in half]
        path.write_bytes(to_safetensors(fit(examples(cases, others), choose_device("auto")[0])))
    return load_click_network(path)


def recovered(draft, scan, truth, network):
    """Wipe each of the five largest lesions of 1 to 100 cm³ from the probabilities, and click it once."""
    pieces, _ = ndimage.label(truth[draft.box])
    cm3 = np.bincount(pieces[pieces > 0]) * scan.grid.voxel_mm3 / 1000
    for number in [number for number in np.argsort(-cm3) if 1 < cm3[number] < 100][:5]:
        lesion = moved(pieces == number, draft.box, whole(truth.shape))
        near = ndimage.maximum_filter(pieces == number, 2 * np.ceil(4 / scan.grid.spacing).astype(int) + 1)
        wiped = Revision(dataclasses.replace(draft, packed=np.where(near, draft.packed & 0xFF, draft.packed)))
        _, after = next(corrections(wiped, scan, (wiped.labels.lesion > 0) | lesion, network))
        yield dice(after.labels.lesion != wiped.labels.lesion, lesion)


def curve(revision, scan, truth, network, clicks):
    revisions = (after for _, after in itertools.islice(corrections(revision, scan, truth, network), clicks))
    return [dice(one.labels.lesion > 0, truth) for one in itertools.chain([revision], revisions)]


def report(name, scores):
    shares, by_patient = (scores[:, -1] - scores[:, 0]) / (1 - scores[:, 0]), defaultdict(list)
    for patient, share in zip(patients, shares, strict=True):
        by_patient[patient].append(share)
    print(name, *(f"{score:.3f}" for score in scores.mean(axis=0)))
    print(
        f"  Error removed: mean by scan {shares.mean():.1%}, by patient "
        f"{np.mean([np.mean(own) for own in by_patient.values()]):.1%}, median {np.median(shares):.1%};",
        *(f"{share:.1%}" for share in shares),
    )
    print(f"  The worst action changes Dice by {np.diff(scores).min():+.4f}")


data, models = data_and_models()
cases = find_cases(data / "volumes")
patients, clicked, with_slider, found = [], [], [], []
for half in (models[::2], models[1::2]):
    network = network_without(half)
    for case, scan, labels, segmenter in left_out(cases, half):
        truth, draft = labels.lesion > 0, segmenter.segment(scan).draft
        patients.append(case.patient)
        clicked.append(curve(Revision(draft), scan, truth, network, 10))
        print(case.name, *(f"{score:.3f}" for score in clicked[-1]), flush=True)
        slid = Revision(draft, threshold_by_volume(draft, truth))
        with_slider.append([clicked[-1][0], *curve(slid, scan, truth, network, 9)])
        found += recovered(draft, scan, truth, network)
report("Ten clicks:", np.array(clicked))
report("The slider and nine clicks:", np.array(with_slider))
print(f"One click on each of {len(found)} wiped lesions draws it at a median Dice of {np.median(found):.2f}")
