"""Train the click network: python -m training.clicks DATASET OUTPUT_FILE FOLD_MODEL..."""

import sys
from pathlib import Path

from COVIDSegLogic.inference.devices import choose_device

from ..checkpoint import to_safetensors
from ..dataset import find_cases
from .examples import examples
from .fitting import fit

if len(sys.argv) < 4:
    sys.exit(__doc__)
dataset, output, *models = map(Path, sys.argv[1:])
output.write_bytes(to_safetensors(fit(examples(find_cases(dataset), models), choose_device("auto")[0])))
