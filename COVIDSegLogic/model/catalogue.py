"""The models that can be chosen: those that ship and the user's own."""

import hashlib
import shutil
from pathlib import Path

from ..support.atomic import new_folder
from ..support.errors import COVIDSegError
from ..support.locations import RESOURCES, user_folder
from .card import CARD_FILE, WEIGHTS_FILE, read_card

DEFAULT_MODEL = "default"


def user_models_folder() -> Path:
    return user_folder() / "models"


def model_folders() -> dict[str, Path]:
    """Every model by name, the shipped ones first. No model of the user's can hide one that ships."""
    found: dict[str, Path] = {}
    for parent in (RESOURCES / "Models", user_models_folder()):
        for card in sorted(parent.glob(f"*/{CARD_FILE}"), key=lambda path: (path.parent.name != DEFAULT_MODEL, path)):
            if not card.parent.name.startswith("."):
                found.setdefault(card.parent.name, card.parent)
    return found


def find_model(name_or_folder: str | Path) -> Path:
    known = model_folders()
    if isinstance(name_or_folder, str) and name_or_folder in known:
        return known[name_or_folder]
    if Path(name_or_folder).is_dir():
        return Path(name_or_folder).resolve()
    raise COVIDSegError(f"There is no model {str(name_or_folder)!r}. Give a folder or one of: {', '.join(known)}.")


def read_weights(path: Path, sha256: str) -> bytes:
    weights = path.read_bytes()
    if hashlib.sha256(weights).hexdigest() != sha256:
        raise COVIDSegError(
            f"{path} is truncated, damaged or not the file that its card describes. Copy the model again."
        )
    return weights


def free_model_folder(name: str) -> Path:
    """A place among the user's models that takes nobody's name."""
    if not name.strip() or name.startswith(".") or set(name) & set('<>:"/\\|?*'):
        raise COVIDSegError(f"{name!r} cannot name a model. Use letters, digits, spaces and hyphens.")
    taken = model_folders()
    candidate, number = name, 1
    while candidate in taken or (user_models_folder() / candidate).exists():
        number += 1
        candidate = f"{name}-{number}"
    return user_models_folder() / candidate


def import_model(folder: str | Path) -> str:
    """Add a model to the list, and return the name that it has there."""
    source = Path(folder).resolve()
    return _copy(source, free_model_folder(source.name)).name


def export_model(model: str | Path, parent: str | Path) -> Path:
    """Copy a model into a new folder in `parent`."""
    source = find_model(model)
    return _copy(source, Path(parent) / source.name)


def _copy(source: Path, target: Path) -> Path:
    weights = read_weights(source / WEIGHTS_FILE, read_card(source).weights_sha256)
    with new_folder(target) as staging:
        (staging / WEIGHTS_FILE).write_bytes(weights)
        shutil.copyfile(source / CARD_FILE, staging / CARD_FILE)
    return target
