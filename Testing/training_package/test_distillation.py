"""Teachers, and cases without labels."""

import shutil

import numpy as np
import pytest
import torch

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.labels import UNLABELLED, Labels
from COVIDSegLogic.support.errors import COVIDSegError
from training.data.preparation import prepare
from training.fit.lessons import SliceLesson
from training.recipes.recipe import load_recipe

RECIPE = """
based_on = "standard"
data = { unlabelled_cases = ["case 3*"], test_share = 0.5 }
sampling = { patch = 32, batch = 2 }
optimisation = { steps = 3 }
"""
TEACHER = "[[distillation.teachers]]\noptions = { widths = [8, 16] }\noptimisation = { steps = 2 }\n"


@pytest.fixture
def partly_labelled(phantom_dataset, phantom, tmp_path):
    """Cases 2 to 4 have no lesion labels, and case 4 has lobes."""
    folder = shutil.copytree(phantom_dataset, tmp_path / "set")
    for number in (2, 3, 4):
        (folder / f"case {number}" / "labels.seg.nrrd").unlink()
    write_nrrd(folder / "case 4" / "lobes.nrrd", phantom[0].grid, [phantom[1].lungs])
    return folder


def test_a_teacher_is_trained_first_and_only_labelled_cases_are_scored(partly_labelled, tmp_path, monkeypatch):
    monkeypatch.setattr("training.fit.loop._REPORT_SECONDS", 0)
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE + TEACHER)
    stages = []
    trained = engine.train(partly_labelled, tmp_path / "model", recipe=recipe, progress=lambda *now: stages.append(now))
    assert [stage.split()[2] for _, stage in stages if "step" in stage] == ["1,", "2,", "1,", "2,", "3,"]
    assert [share for share, _ in stages] == sorted(share for share, _ in stages)
    seen = [
        fingerprint(read_scan(case).volume) in trained.card.fingerprints for case in sorted(partly_labelled.iterdir())
    ]
    assert (sum(seen[:2]), seen[2:]) == (1, [False, True, False])
    assert trained.card.scores["volumes"]["patients"] == 1
    assert trained.notices == ["Cases left out for having no labels: 2."]


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("", "Nothing can label"),
        (TEACHER + "classes = ['lesion']", "its own classes"),
        (TEACHER + "sede = 1", "'sede'"),
    ],
)
def test_a_recipe_whose_teachers_cannot_teach_is_refused(partly_labelled, tmp_path, more, message):
    (recipe := tmp_path / "recipe.toml").write_text(RECIPE + more)
    with pytest.raises(COVIDSegError, match=message):
        engine.train(partly_labelled, tmp_path / "model", recipe=recipe)


def test_an_unlabelled_case_gets_the_teachers_answer_for_the_scan_without_its_noise(phantom):
    labels = Labels.empty(phantom[0].grid)
    labels.lesion.fill(UNLABELLED)
    teacher, batches = Model.load("default"), []
    case = prepare("a", phantom[0], labels, teacher.card.preprocessing, lung_rule=True)
    for noise_hu in (0, 300):
        recipe = load_recipe("fine-tune", {"augmentation": {"noise_hu": noise_hu}, "sampling": {"on_lung": 0.55}})
        batches.append(SliceLesson([case], recipe, CPU, [teacher]).batch(np.random.default_rng(0)))
    clean, noisy = batches
    assert (clean.hu - noisy.hu).std() > 50
    assert torch.equal(clean.targets, noisy.targets)
    assert clean.known[:, :2].min() == 1
    assert (clean.targets[:, 0] > 0.5).sum() > 100
