"""Models that each leave out a share of the patients, so that a recipe can be scored on all of them."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.io.labels.folders import label_files
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.support.progress import silent

from ..data.collection import collect, load_case
from ..data.dataset import Case, find_cases
from ..data.splits import deal
from ..fit.fitting import Fitting, save_model
from ..recipes.recipe import Recipe


def fold_models(dataset: Path, recipe: Recipe, folds: int, work: Path) -> list[Path]:
    """Train those that `work` lacks. Patients are dealt out by folder and name, which spreads each source evenly."""
    folders = [work / f"fold-{number + 1}" for number in range(folds)]
    if all(folder.exists() for folder in folders):
        return folders
    work.mkdir(parents=True, exist_ok=True)
    members, _ = collect(find_cases(dataset), recipe, work, silent, lung_rule="lung" in recipe.classes)
    labelled = (member.prepared.patient for member in members if member.prepared.is_labelled)
    fold_of = deal(list(dict.fromkeys(labelled)), folds)
    for number, folder in enumerate(folders):
        if not folder.exists():
            learnt = [member for member in members if fold_of.get(member.prepared.patient) != number]
            model, _ = Fitting(recipe, learnt).run(folder.name, work, "auto", None, lambda share, position: None)
            save_model(model, folder)
    return folders


def left_out(cases: Sequence[Case], models: Sequence[Path]) -> Iterator[tuple[Case, Volume, Labels, Segmenter]]:
    """Each case that some of the models learnt from or that has labels, with a model that has not seen it."""
    segmenters = [Segmenter(model) for model in models]
    for case in cases:
        scan, labels = load_case(case)
        known_as = fingerprint(scan)
        unseen = [one for one in segmenters if known_as not in one.model.card.fingerprints]
        if unseen and (len(unseen) < len(segmenters) or label_files(case.scan.parent)):
            yield case, scan, labels, unseen[0]
