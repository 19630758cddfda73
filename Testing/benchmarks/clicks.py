"""Dice against clicks, for a simulated reader on the patients that the default model was not trained on."""

import itertools
import tempfile
from pathlib import Path

import numpy as np

import COVIDSegLogic as engine
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.hounsfield import fingerprint
from COVIDSegLogic.metrics import dice
from training.collection import load_case
from training.dataset import find_cases
from training.simulated_reader import corrections

from ..real_data import LEFT_OUT, unpack

with tempfile.TemporaryDirectory() as folder:
    unpack(folder, *LEFT_OUT)
    curves = []
    for case in find_cases(Path(folder) / "volumes"):
        scan, labels = load_case(case)
        assert fingerprint(scan) not in engine.models()["default"].fingerprints
        truth, draft = labels.lesion > 0, Revision(engine.segment(scan).draft)
        revisions = itertools.chain(
            [draft], (revision for _, revision in itertools.islice(corrections(draft, scan, truth), 10))
        )
        curves.append([dice(revision.labels.lesion > 0, truth) for revision in revisions])
        print(case.name, *(f"{score:.3f}" for score in curves[-1]), flush=True)
    scores = np.array(curves)
    removed = (scores[:, -1] - scores[:, 0]) / (1 - scores[:, 0])
    print("mean", *(f"{score:.3f}" for score in scores.mean(axis=0)))
    print(f"Ten clicks remove {removed.mean():.1%} of the error; by case:", *(f"{share:.1%}" for share in removed))
    print(f"The worst click changes Dice by {np.diff(scores).min():+.4f}")
