"""How much of a gross error one action mends, on drafts of patients that their model has not seen."""

from collections import defaultdict
from functools import partial

import numpy as np

from COVIDSegLogic.editing import mistakes
from COVIDSegLogic.editing.click_network import load_click_network
from COVIDSegLogic.inference.pipeline import Segmenter
from training.clicks.learning import left_out_lessons, train_click_network
from training.data.dataset import find_cases
from training.fit.checkpoint import to_safetensors
from training.scores.cross_validation import left_out

from .errors import KINDS, Chest
from .folds import data_and_models
from .one_action import ACTIONS, outcomes

TUNED_ON = (
    *("coronacases_003", "coronacases_006", "coronacases_009"),
    *("radiopaedia_10_85902_1", "radiopaedia_29_86490_1", "radiopaedia_40_86625_0", "radiopaedia_4_85506_1"),
)
"""The tools' constants were chosen on these, with other planted errors."""


def click_networks(cases, models):
    """For each fold model's weights, a click network that has not seen its test patients either. They are kept too."""
    files = {Segmenter(model).model.card.weights_sha256: model.with_suffix(".clicks") for model in models}
    if missing := [fold for fold, path in files.items() if not path.exists()]:
        taught = [(by.model.card.weights_sha256, lessons) for by, lessons in left_out_lessons(cases, models)]
        for fold in missing:
            lessons = [lesson for drafted_by, of_scan in taught if drafted_by != fold for lesson in of_scan]
            files[fold].write_bytes(to_safetensors(train_click_network(lessons)))
    return {fold: load_click_network(path) for fold, path in files.items()}


data, models = data_and_models()
cases = find_cases(data / "volumes")
networks = click_networks(cases, models)
found = defaultdict(list)
for number, (case, scan, labels, segmenter) in enumerate(left_out(cases, models)):
    mistakes.load_click_network = partial(networks.get, segmenter.model.card.weights_sha256)
    chest = Chest(scan, labels, segmenter.segment_for_scoring(scan).draft)
    planted = chest.planted_errors(np.random.default_rng(number))
    for origin, errors in (("planted", planted), ("real", chest.real_errors())):
        for error in errors:
            found[error.kind, origin].append((case.name in TUNED_ON, outcomes(chest, error)))
    print(case.name, flush=True)
print("Medians of the error that is mended / of the harm, as a share of the error's size:", *ACTIONS, sep=" | ")
for title, wanted in (("All scans", (False, True)), ("Scans that the tools were not tuned on", (False,))):
    print(title)
    for kind in KINDS:
        for origins in (("planted",), ("real",), ("planted", "real")):
            rows = [row for origin in origins for is_tuned, row in found[kind, origin] if is_tuned in wanted]
            if rows:
                cells = (f"{mended:.0%} / {harm:.0%}" for mended, harm in np.median(rows, axis=0))
                print(kind, " and ".join(origins), len(rows), *cells, sep=" | ")
