"""A recipe: everything that decides how a model is trained, but for the data."""

import dataclasses
import functools
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from COVIDSegLogic.model.card import Postprocessing, Preprocessing, check_outputs
from COVIDSegLogic.support.records import from_record

from .toml_files import merged, read_toml

RECIPES = Path(__file__).parent


def _check_range(owner: object, low: float, high: float, *names: str) -> None:
    for name in names:
        if not low <= getattr(owner, name) <= high:
            raise ValueError(f"{name} is {getattr(owner, name)}, but must be from {low} to {high}")


def _check_choice(owner: object, name: str, *choices: str) -> None:
    if getattr(owner, name) not in choices:
        raise ValueError(f"{name} is {getattr(owner, name)!r}, but must be one of {list(choices)}")


@dataclass(frozen=True)
class Data:
    test_patients: tuple[str, ...] = ()
    """Left out and scored. Where none is named, `test_share` of the patients are."""
    test_share: float = 0.2
    clear_cases: tuple[str, ...] = ()
    """Cases without labels that are known to have no lesion."""
    unlabelled_cases: tuple[str, ...] = ()
    """Cases without labels that the teachers or the starting model label. A * stands for any letters."""

    def __post_init__(self) -> None:
        _check_range(self, 0, 0.9, "test_share")


@dataclass(frozen=True)
class Sampling:
    patch: int = 160
    batch: int = 12
    on_lesion: float = 0.5
    on_lung: float = 0.3
    """The shares of patches centred on a lesion and on a lung; the rest fall anywhere."""
    by_slice: str = ""
    """With "all" or "lesion", draw those slices evenly, as the papers do, in place of patients."""
    single_slice_share: float = 0.3
    """Where the data has both, the share of patches from single slices rather than volumes."""
    single_slice_zoom: tuple[float, float] = (1.0, 1.0)
    """Extra zoom for single slices, whose spacing is often a placeholder."""
    unlabelled_share: float = 0.2
    """Where there are unlabelled cases, the share of patches from those."""

    def __post_init__(self) -> None:
        _check_range(self, 32, 2048, "patch")
        _check_range(self, 1, 4096, "batch")
        _check_range(self, 0, 1, "on_lesion", "on_lung", "single_slice_share", "unlabelled_share")
        _check_choice(self, "by_slice", "", "all", "lesion")


@dataclass(frozen=True)
class Augmentation:
    flip: bool = True
    zoom: tuple[float, float] = (1.0, 1.0)
    stretch: float = 0.0
    """Height and width zoom apart by up to this share."""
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
    transplant: float = 0.0
    """The share of patches whose lungs also get another patch's lesions."""
    haze_hu: float = 0.0
    """Lungs are sometimes made denser by up to this, smoothly, as by gravity or a shallow breath."""
    field_of_view: float = 0.0
    """The share of patches that the rim of a round field of view crosses."""


@dataclass(frozen=True)
class Distillation:
    teachers: tuple[dict[str, Any], ...] = ()
    """Networks that are trained first, and that this one then imitates. Each is given as changes to this recipe."""
    weight: float = 0.5
    """How much the teachers count where there are labels. Elsewhere they count alone."""

    def __post_init__(self) -> None:
        _check_range(self, 0, 1, "weight")
        for teacher in self.teachers:
            if shared := teacher.keys() & {"classes", "data", "preprocessing", "distillation"}:
                raise ValueError(f"a teacher has its own {min(shared)}, but must share the recipe's")


@dataclass(frozen=True)
class Optimisation:
    steps: int = 1000
    epochs: int = 0
    """Above zero, this replaces `steps`. An epoch is as many patches as there are slices to draw from."""
    optimiser: str = "adam"
    """With "muon", the 3×3 convolutions are left to Muon and the rest to Adam."""
    learning_rate: float = 1e-3
    schedule: str = "cosine"
    warmup: float = 0.03
    """The share of training over which the rate rises. It then follows the schedule."""
    weight_decay: float = 0.0
    decoupled_decay: bool = True
    """AdamW, or else Adam with an L2 penalty."""
    max_gradient_norm: float = 1.0
    dice_weight: float = 1.0
    squared_dice: bool = True
    dice_by_patch: bool = False
    """Each patch has a Dice loss of its own, so that a small lesion counts as much as a large one."""
    coarse_weight: float = 0.5
    averaging: float = 0.0
    """The decay of the moving average of the weights, which is what is saved."""
    freeze_batch_norm: bool = False
    validate_every: int = 0
    """In steps, or with 0 each epoch. Given validation cases, the weights with the least loss on them are saved."""
    validation_batches: int = 0
    """With 0, as many patches as they have slices."""
    patience: int = 0
    """Above zero, stop after this many validations without a new best."""

    def __post_init__(self) -> None:
        _check_range(self, 1, 10**9, "steps")
        _check_range(self, 1e-8, 1, "learning_rate")
        _check_range(self, 0, 1, "warmup", "averaging", "weight_decay")
        _check_range(self, 0, 10**9, "epochs", "validate_every", "validation_batches", "patience")
        _check_choice(self, "optimiser", "adam", "muon")
        _check_choice(self, "schedule", "cosine", "polynomial", "constant")


@dataclass(frozen=True)
class Recipe:
    architecture: str = "fast-attention-unet"
    options: dict[str, Any] = dataclasses.field(default_factory=dict)
    classes: tuple[str, ...] = ("lesion",)
    backbone_weights: str = ""
    """A ResNet-50 classifier's safetensors file, which a network with that backbone starts from."""
    seed: int = 0
    licence: str = ""
    credits: tuple[str, ...] = ()
    data: Data = Data()
    preprocessing: Preprocessing = dataclasses.field(default_factory=Preprocessing)
    postprocessing: Postprocessing = dataclasses.field(default_factory=Postprocessing)
    sampling: Sampling = Sampling()
    augmentation: Augmentation = Augmentation()
    optimisation: Optimisation = Optimisation()
    distillation: Distillation = Distillation()
    starting_model_patients: float = 0.0
    """Above zero, tuned weights are blended with the starting model's, which count as this many patients."""

    def __post_init__(self) -> None:
        _check_range(self, 0, 10**6, "starting_model_patients")
        check_outputs(self.classes)

    def teacher_recipes(self) -> list["Recipe"]:
        own = dataclasses.asdict(
            dataclasses.replace(self, data=Data(), options={}, backbone_weights="", distillation=Distillation())
        )
        return [from_record(Recipe, merged(own, changes), "A teacher") for changes in self.distillation.teachers]

    def to_record(self) -> dict[str, Any]:
        """Stopped trainings are known by this, so the entries that older ones lack are left out when not in use."""
        record = dataclasses.asdict(self)
        if not self.starting_model_patients:
            del record["starting_model_patients"]
        if not self.optimisation.dice_by_patch:
            del record["optimisation"]["dice_by_patch"]
        if path := record.pop("backbone_weights"):
            record["backbone_weights"] = Path(path).name
        return record

    def for_card(self) -> dict[str, Any]:
        """Without `data`, whose case and patient names may identify people."""
        return {key: value for key, value in self.to_record().items() if key not in ("data", "credits")}


def is_bundled(name_or_file: str | Path) -> bool:
    return str(name_or_file) in (path.stem for path in RECIPES.glob("*.toml"))


def load_recipe(name_or_file: str | Path, *changes: dict[str, Any], folder: Path = Path()) -> Recipe:
    record = functools.reduce(merged, changes, read_toml(name_or_file, RECIPES, "recipe", folder))
    return from_record(Recipe, record, f"The recipe {name_or_file}")
