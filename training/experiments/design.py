"""An experiment's file: which networks, in which folds, and what the papers found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from COVIDSegLogic.support.records import from_record

from ..recipes.recipe import Recipe, load_recipe
from ..recipes.toml_files import read_toml

BUNDLED = Path(__file__).parent / "bundled"


@dataclass(frozen=True)
class Run:
    name: str
    changes: dict[str, Any] = field(default_factory=dict)
    """To the experiment's recipe."""
    published: dict[str, float] = field(default_factory=dict)
    """By the names of the report's figures, in percent."""


@dataclass(frozen=True)
class Experiment:
    title: str
    recipe: str
    runs: tuple[Run, ...]
    changes: dict[str, Any] = field(default_factory=dict)
    """To the recipe, for every run."""
    folds: int = 5
    folds_run: int = 0
    """Above zero, only the first so many."""
    validation_fold: bool = True
    published_split: str = ""
    """A key in the file given with --splits, in place of folds by patient."""
    comparisons: tuple[tuple[str, str], ...] = ()
    note: str = ""

    def __post_init__(self) -> None:
        names = [run.name for run in self.runs]
        if not names or len(set(names)) < len(names):
            raise ValueError("runs needs at least one run, and a different name for each")
        if unknown := {name for pair in self.comparisons for name in pair} - set(names):
            raise ValueError(f"comparisons names {sorted(unknown)[0]!r}, which is no run")
        if self.folds < 2 + self.validation_fold:
            raise ValueError(f"folds is {self.folds}, which leaves none to train on")


def load_experiment(name_or_file: str | Path) -> tuple[Experiment, list[Recipe]]:
    """With each run's recipe."""
    design = from_record(Experiment, read_toml(name_or_file, BUNDLED, "experiment"), f"The experiment {name_or_file}")
    folder = Path(name_or_file).parent
    return design, [load_recipe(design.recipe, design.changes, run.changes, folder=folder) for run in design.runs]
