"""A model's card: all that is needed to use its weights, and where they came from."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ..support.errors import COVIDSegError
from ..support.records import from_record, read_json

CARD_FILE = "card.json"
WEIGHTS_FILE = "weights.safetensors"
CARD_VERSION = 4
OUTPUTS = ("lesion", "lung", "consolidation")


@dataclass(frozen=True)
class Preprocessing:
    """What a network sees, in training and ever after."""

    window_hu: tuple[float, float] = (-1000.0, 1000.0)
    """Values are clipped to this range, which then maps to `window_to`."""
    window_to: tuple[float, float] = (0.0, 1.0)
    z_score: bool = False
    """After clipping, give each slice a mean of 0 and a deviation of 1, in place of `window_to`."""
    pixel_mm: float | None = None
    """None keeps the scan's own pixels."""
    thinnest_slice_mm: float = 0.0
    """Thinner slices are averaged to this."""
    context_mm: tuple[float, ...] = ()
    """The network also sees the planes at these distances above and below."""
    sharpness: float = 0.0
    """Above zero, each scan is softened or a little sharpened until its lungs are this sharp. From version 3."""

    def __post_init__(self) -> None:
        if self.window_hu[0] >= self.window_hu[1]:
            raise ValueError(f"window_hu must rise, but is {list(self.window_hu)}")
        if self.pixel_mm is not None and not 0.2 <= self.pixel_mm <= 10:
            raise ValueError(f"pixel_mm is {self.pixel_mm}, but must be from 0.2 to 10")
        if not all(0 < distance <= 50 for distance in self.context_mm):
            raise ValueError(f"context_mm is {list(self.context_mm)}, but each must be above 0 and at most 50")
        if not 0 <= self.sharpness <= 10:
            raise ValueError(f"sharpness is {self.sharpness}, but must be from 0 to 10")

    @property
    def channels(self) -> int:
        return 1 + 2 * len(self.context_mm)


@dataclass(frozen=True)
class Postprocessing:
    """What is done to a network's lesion probabilities. A card of version 1 has none."""

    smoothing_mm: float = 0.0
    """The deviation of a Gaussian across the slices."""
    core_probability: float = 0.0
    """Where nothing nearby is as sure as this, a finding is weakened: true lesions mostly have a sure core."""

    def __post_init__(self) -> None:
        if not 0 <= self.smoothing_mm <= 20:
            raise ValueError(f"smoothing_mm is {self.smoothing_mm}, but must be from 0 to 20")
        if not 0 <= self.core_probability < 1:
            raise ValueError(f"core_probability is {self.core_probability}, but must be at least 0 and below 1")


def check_outputs(outputs: tuple[str, ...]) -> None:
    if outputs[:1] != OUTPUTS[:1] or not set(outputs) <= set(OUTPUTS) or len(set(outputs)) < len(outputs):
        raise ValueError(f"classes is {list(outputs)}, but must be 'lesion', then any of {list(OUTPUTS[1:])}")


@dataclass(frozen=True)
class Card:
    architecture: str
    preprocessing: Preprocessing
    classes: tuple[str, ...]
    """The network's outputs, each a sigmoid. Consolidation is the share of lesion that is not ground-glass."""
    weights_sha256: str
    format_version: int = CARD_VERSION
    postprocessing: Postprocessing = Postprocessing()
    range_thresholds: tuple[float, float] | None = None
    """Between the volumes at these two, the truth lay for 80% of left-out patients. From version 4."""
    options: dict[str, Any] = field(default_factory=dict)
    """For the architecture."""
    recipe: dict[str, Any] = field(default_factory=dict)
    training: dict[str, Any] = field(default_factory=dict)
    scores: dict[str, Any] = field(default_factory=dict)
    licence: str = ""
    credits: tuple[str, ...] = ()
    fingerprints: tuple[str, ...] = ()
    """Of every scan that these weights have seen, through the model that they started from too."""

    def __post_init__(self) -> None:
        check_outputs(self.classes)
        if (ends := self.range_thresholds) and not 0 < ends[0] <= 0.5 <= ends[1] < 1:
            raise ValueError(f"range_thresholds is {list(ends)}, but must be one probability on each side of 0.5")

    def to_record(self) -> dict[str, Any]:
        return dataclasses.asdict(self) | {"format_version": CARD_VERSION}


def read_card(folder: Path) -> Card:
    path = folder / CARD_FILE
    if not path.is_file():
        raise COVIDSegError(f"{folder} is not a COVIDSeg model: it has no {CARD_FILE}. Choose a model's folder.")
    return from_record(Card, read_json(path, CARD_VERSION), str(path))
