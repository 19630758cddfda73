"""Two CPU minutes of fine-tuning on cases exported by a simulated site, scored on its other patients.

The site draws generously: its lesions are the public ones widened by 3 mm in each slice, within the lungs. Only its
three training patients were seen by the model that it starts from, and then with the public labels.
"""

import tempfile
from pathlib import Path

import numpy as np
from scipy import ndimage

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.io.training_cases import export_case
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.masks.metrics import dice
from training.data.collection import load_case
from training.data.dataset import find_cases

from ..real_data import LEFT_OUT, STORED_MODEL, unpack

EXPORTED = ("coronacases_004", "coronacases_009", "radiopaedia_29_86491_1")


def in_the_sites_style(scan, public, lungs):
    labels = Labels.empty(scan.grid)
    labels.kinds = {Kind.LESION}
    for index in np.flatnonzero(public.lesion.any(axis=(1, 2))):
        distance = ndimage.distance_transform_edt(public.lesion[index] == 0, scan.grid.spacing[1:])
        labels.lesion[index] = Kind.LESION.label * ((distance == 0) | ((distance <= 3) & (lungs[index] > 0)))
    return labels


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unpack(folder, *EXPORTED, *LEFT_OUT)
    tests = []
    for case in find_cases(folder / "volumes"):
        scan, public = load_case(case)
        before = engine.segment(scan, model=STORED_MODEL).labels
        site = in_the_sites_style(scan, public, before.lungs)
        if case.name in EXPORTED:
            export_case(folder / "site", scan, site, None, "approved")
        else:
            tests.append((case.name, scan, site.lesion > 0, before))
    tuned = engine.train(folder / "site", folder / "tuned", start_from=STORED_MODEL, minutes=2, device="cpu")
    rows = []
    for case_name, scan, truth, before in tests:
        assert fingerprint(scan) not in tuned.card.fingerprints
        after = engine.segment(scan, model=tuned.folder).labels
        rows.append(
            [dice(before.lesion > 0, truth), dice(after.lesion > 0, truth), dice(before.lungs > 0, after.lungs > 0)]
        )
        print(case_name, "Dice before {:.3f}, after {:.3f}; the lungs agree at {:.3f}".format(*rows[-1]))
    print("mean: Dice before {:.3f}, after {:.3f}; the lungs agree at {:.3f}".format(*np.mean(rows, axis=0)))
    print(tuned.card.training["steps"], "steps")
