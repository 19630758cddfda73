"""The card of the two 3D networks, which every model shares."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..support.locations import RESOURCES
from ..support.records import read_record
from .card import CARD_FILE

ANATOMY_FOLDER = RESOURCES / "Anatomy"
ANATOMY_WEIGHTS, LOBE_WEIGHTS = "anatomy.safetensors", "lobes.safetensors"
ANATOMY_CARD_VERSION = 1


@dataclass(frozen=True)
class AnatomyCard:
    weights_sha256: dict[str, str]
    training: dict[str, Any]
    fingerprints: tuple[str, ...]
    """Of every scan that the anatomy network has seen."""
    licence: str
    credits: tuple[str, ...]
    format_version: int = ANATOMY_CARD_VERSION


def read_anatomy_card(folder: Path = ANATOMY_FOLDER) -> AnatomyCard:
    return read_record(AnatomyCard, folder / CARD_FILE, ANATOMY_CARD_VERSION)
