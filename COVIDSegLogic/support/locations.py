"""Where the product's parts are. A checkout keeps them beside this package, an installation inside it."""

import os
from pathlib import Path

PACKAGE = Path(__file__).resolve().parents[1]
INSTALLED = (PACKAGE / "Resources").is_dir()
RESOURCES = (PACKAGE if INSTALLED else PACKAGE.parent) / "Resources"
TRAINING_PACKAGE = "COVIDSegLogic.training" if INSTALLED else "training"


def user_folder() -> Path:
    """The folder of the user's own models and pseudonym key."""
    return Path(os.environ.get("COVIDSEG_HOME") or Path.home() / ".covidseg")


def typed_path(text: str) -> str:
    """A path from a text box. Windows' "Copy as path" puts it in quotes."""
    return os.path.expanduser(text.strip().strip('"'))  # noqa: PTH111
