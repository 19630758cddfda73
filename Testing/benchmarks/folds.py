"""The default recipe's fold models, which the accuracy and click benchmarks share."""

import sys
from pathlib import Path

from training.recipes.recipe import load_recipe
from training.scores.cross_validation import fold_models

from ..real_data import unpack

FOLDS = 4
SHORTER = {"optimisation": {"steps": 2000, "averaging": 0.997}}


def data_and_models():
    """In the folder on the command line, where they are kept for the next run."""
    if len(sys.argv) < 2:
        sys.exit("Give a folder to keep the unpacked data and the fold models in.")
    work = Path(sys.argv[1]).resolve()
    if not (work / "data").exists():
        unpack(work / "data")
    return work / "data", fold_models(work / "data", load_recipe("default", SHORTER), FOLDS, work)


def source_of(case):
    return case.scan.parent.name.partition("_")[0]
