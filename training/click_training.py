"""Train the click network: python -m training.click_training DATASET MODEL OUTPUT_FILE."""

import sys
from pathlib import Path

from .clicks.learning import train_click_network
from .fit.checkpoint import to_safetensors

if __name__ == "__main__":
    Path(sys.argv[3]).write_bytes(to_safetensors(train_click_network(Path(sys.argv[1]), sys.argv[2])))
