"""A recipe: everything that decides how a model is trained, but for the data."""

import dataclasses
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from COVIDSegLogic.card import Preprocessing, check_outputs
from COVIDSegLogic.errors import COVIDSegError, one_line
from COVIDSegLogic.records import from_record

RECIPES = Path(__file__).parent / "recipes"


def _check_range(owner: object, low: float, high: float, *names: str) -> None:
    for name in names:
        if not low <= getattr(owner, name) <= high:
            raise ValueError(f"{name} is {getattr(owner, name)}, but must be from {low} to {high}")


@dataclass(frozen=True)
class Data:
    test_patients: tuple[str, ...] = ()
    """Left out and scored. Where the data set has none of them, `test_share` of its patients are."""
    test_share: float = 0.2
    clear_cases: tuple[str, ...] = ()
    """Cases without labels that are known to have no lesion."""

    def __post_init__(self) -> None:
        _check_range(self, 0, 0.9, "test_share")


@dataclass(frozen=True)
class Sampling:
    patch: int = 160
    batch: int = 12
    on_lesion: float = 0.5
    on_lung: float = 0.3
    """The shares of patches centred on a lesion and on a lung; the rest fall anywhere."""
    single_slice_share: float = 0.3
    """Where the data has both, the share of patches from single slices rather than volumes."""
    single_slice_zoom: tuple[float, float] = (1.0, 1.0)
    """Extra zoom for single slices, whose spacing is often a placeholder."""

    def __post_init__(self) -> None:
        _check_range(self, 32, 2048, "patch")
        _check_range(self, 1, 4096, "batch")
        _check_range(self, 0, 1, "on_lesion", "on_lung", "single_slice_share")


@dataclass(frozen=True)
class Augmentation:
    flip: bool = True
    zoom: tuple[float, float] = (1.0, 1.0)
    rotation_degrees: float = 0.0
    thickest_slice_mm: float = 0.0
    """Thin slices are sometimes averaged, up to this thickness."""
    sharpness: float = 0.0
    noise_hu: float = 0.0
    shift_hu: float = 0.0
    contrast: float = 0.0
    saturation_hu: tuple[float, float] | None = None
    """Sometimes clip at a level in this range, as exports in a lung window do."""
    consolidate: float = 0.0
    """The share of patches whose lesions are made as dense as soft tissue."""


@dataclass(frozen=True)
class Optimisation:
    steps: int = 1000
    learning_rate: float = 1e-3
    warmup: float = 0.03
    """The share of training over which the rate rises. It then falls along a cosine."""
    weight_decay: float = 0.0
    dice_weight: float = 1.0
    averaging: float = 0.0
    """The decay of the moving average of the weights, which is what is saved."""
    freeze_batch_norm: bool = False

    def __post_init__(self) -> None:
        _check_range(self, 1, 10**9, "steps")
        _check_range(self, 1e-8, 1, "learning_rate")
        _check_range(self, 0, 1, "warmup", "averaging", "weight_decay")


@dataclass(frozen=True)
class Recipe:
    architecture: str = "fast-attention-unet"
    classes: tuple[str, ...] = ("lesion",)
    seed: int = 0
    licence: str = ""
    credits: tuple[str, ...] = ()
    data: Data = Data()
    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    sampling: Sampling = Sampling()
    augmentation: Augmentation = Augmentation()
    optimisation: Optimisation = Optimisation()

    def __post_init__(self) -> None:
        check_outputs(self.classes)

    def for_card(self) -> dict[str, Any]:
        """Without `data`, whose case and patient names may identify people."""
        return {key: value for key, value in dataclasses.asdict(self).items() if key not in ("data", "credits")}


def load_recipe(name_or_file: str | Path) -> Recipe:
    return from_record(Recipe, _read(name_or_file, Path(), ()), f"The recipe {name_or_file}")


def _read(name_or_file: str | Path, folder: Path, children: tuple[Path, ...]) -> dict[str, Any]:
    bundled = {path.stem: path for path in sorted(RECIPES.glob("*.toml"))}
    path = bundled.get(str(name_or_file), folder / name_or_file).resolve()
    if not path.is_file():
        raise COVIDSegError(f"There is no recipe {str(name_or_file)!r}. Give a file or one of: {', '.join(bundled)}.")
    if path in children:
        raise COVIDSegError(f"The recipe {path} is based on itself. Change its based_on.")
    try:
        record = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except ValueError as error:
        raise COVIDSegError(f"The recipe {path} is not TOML in UTF-8: {one_line(error)}.") from error
    if "based_on" not in record:
        return record
    merged = _read(str(record.pop("based_on")), path.parent, (*children, path))
    for key, value in record.items():
        both_tables = isinstance(value, dict) and isinstance(merged.get(key), dict)
        merged[key] = merged[key] | value if both_tables else value
    return merged
