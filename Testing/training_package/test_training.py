import copy
import dataclasses
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.model.networks import ARCHITECTURE_NAMES
from COVIDSegLogic.model.networks.architectures import build_network
from COVIDSegLogic.support.errors import CancelledError
from COVIDSegLogic.support.progress import silent
from training.data.collection import collect, load_case
from training.data.dataset import find_cases, read_manifest
from training.data.lung_rule import rule_derived_lungs
from training.data.preparation import prepare
from training.data.splits import merged_patients, patients_to_test
from training.fit import loop
from training.fit.augmentation import from_other_scanner, with_other_disease
from training.fit.checkpoint import Checkpoint
from training.fit.lessons import SliceLesson
from training.fit.losses import Objective, segmentation_loss
from training.fit.optimisers import Muon
from training.fit.sampling import Batch, Sampler
from training.recipes.recipe import Augmentation, Data, Optimisation, Sampling, load_recipe
from training.scores import left_out as scoring
from training.scores.cross_validation import fold_models, left_out

from ..real_data import ROOT, unpack


def recipe_file(folder, steps, based_on="standard", patch=64, more=""):
    path = folder / "recipe.toml"
    path.write_text(
        f'based_on = "{based_on}"\n{more}\n[sampling]\npatch = {patch}\nbatch = 4\n[optimisation]\nsteps = {steps}\n'
    )
    return path


def test_a_new_model_learns_and_is_scored_on_a_patient_that_it_never_saw(phantom_dataset, tmp_path):
    recipe = recipe_file(tmp_path, 150, patch=96)
    card = engine.train(phantom_dataset, tmp_path / "model", recipe=recipe).card
    assert (card.training["patients"], card.scores["volumes"]["patients"]) == (4, 1)
    assert card.scores["volumes"]["dice"] > 0.6
    assert sum(fingerprint(read_scan(case).volume) in card.fingerprints for case in phantom_dataset.iterdir()) == 4
    assert "case " not in (tmp_path / "model" / "card.json").read_text()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model", "recipe.toml"]
    with pytest.raises(COVIDSegError, match="never overwritten"):
        engine.train(phantom_dataset, tmp_path / "model", recipe=recipe)


def test_a_short_run_of_the_default_recipe_outlines_real_patients_that_it_never_saw(packed_data, tmp_path):
    unpack(tmp_path / "data", *(path.stem for path in (packed_data / "slices").iterdir()))
    recipe = tmp_path / "recipe.toml"
    recipe.write_text('based_on = "default"\n[data]\ntest_share = 0.2\n[optimisation]\nsteps = 120\naveraging = 0.9')
    scores = engine.train(tmp_path / "data" / "slices", tmp_path / "model", recipe=recipe).card.scores["single_slices"]
    assert scores["patients"] == 8
    assert scores["dice"] > 0.62


@pytest.mark.parametrize("architecture", ARCHITECTURE_NAMES[1:])
def test_every_architecture_trains_saves_and_loads(phantom_dataset, tmp_path, architecture):
    from COVIDSegLogic.inference.model import Model

    is_large = ARCHITECTURE_NAMES.index(architecture) >= ARCHITECTURE_NAMES.index("unet-large")
    options = "options.narrowing = 8" if is_large else ""
    recipe = recipe_file(tmp_path, 2, patch=32, more=f"{options}\n[data]\ntest_share = 0")
    engine.train(phantom_dataset / "case 0", tmp_path / "model", recipe=recipe, architecture=architecture)
    model = Model.load(tmp_path / "model")
    assert model.probabilities(torch.zeros(1, model.card.preprocessing.channels, 37, 50), torch.float32).shape == (
        1,
        3,
        37,
        50,
    )


def test_fine_tuning_on_three_one_class_cases_keeps_lungs_and_classes(covidseg, real, real_scan, tmp_path):
    for name in ("medseg_000", "radiopaedia_29_86490_1", "radiopaedia_4_85506_1"):
        shutil.copytree(real(name), tmp_path / "set" / name, ignore=shutil.ignore_patterns("lungs*", "pattern*"))
    output = covidseg(
        "train", tmp_path / "set", "--from", "default", "--minutes", 0.15, "-o", tmp_path / "tuned"
    ).stdout
    assert "too few to tell" in output
    card = json.loads((tmp_path / "tuned" / "card.json").read_text())
    assert card["licence"] == engine.models()["default"].licence
    assert set(card["fingerprints"]) >= set(engine.models()["default"].fingerprints)
    assert 0.15 <= card["training"]["minutes"] < 0.5
    for scan, layer, value, least in (
        (real_scan, "lungs", 1, 0.98),
        (read_scan(real("medseg_087")).volume, "lesion", 2, 0.75),
    ):
        old, new = (
            engine.segment(scan, model=model).labels.layer(layer) == value for model in ("default", tmp_path / "tuned")
        )
        assert old.any()
        assert dice(old, new) > least


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_a_resumed_run_ends_where_an_unbroken_one_does(phantom, tmp_path, monkeypatch, optimiser):
    monkeypatch.setattr(loop, "_REPORT_SECONDS", 0)
    recipe = dataclasses.replace(
        load_recipe("standard"),
        sampling=Sampling(64, 2),
        optimisation=Optimisation(6, optimiser=optimiser, averaging=0.9),
    )
    cases = [prepare("a", *phantom, recipe.preprocessing, lung_rule=False)]
    start = build_network(recipe.architecture, recipe.preprocessing.channels, 3)

    def run(name, stop_at=None):
        def report(share, position):
            if position.step == stop_at:
                raise CancelledError

        network = copy.deepcopy(start)
        loop.Trainer(network, SliceLesson(cases, recipe, torch.device("cpu")), recipe.optimisation, 0).run(
            Checkpoint(tmp_path / name, "key"), report
        )
        return network.state_dict()

    with pytest.raises(CancelledError):
        run("broken", stop_at=3)
    resumed, unbroken = run("broken", stop_at=1), run("unbroken")
    assert all(torch.equal(resumed[name], unbroken[name]) for name in unbroken)
    assert not torch.equal(unbroken["stem.weight"], start.state_dict()["stem.weight"])


def test_patches_keep_image_and_labels_together_and_mark_the_padding_unknown(phantom, random):
    recipe = dataclasses.replace(
        load_recipe("standard"),
        sampling=Sampling(384, 8, 1, 0),
        augmentation=Augmentation(zoom=(0.8, 1.2), rotation_degrees=40),
    )
    hu, targets, known = Sampler([prepare("a", *phantom, recipe.preprocessing, lung_rule=False)], recipe).batch(random)
    centre = hu[:, hu.shape[1] // 2]
    assert centre[targets[:, 0] > 0.99].quantile(0.01) > -750
    assert centre[(targets[:, 1] > 0.99) & (targets[:, 0] == 0)].median() < -800
    assert 0.1 < (known[:, 0] == 0).float().mean() < 0.9
    assert (centre[known[:, 0] == 0] == -1024).all()


@pytest.mark.parametrize("shape", [(16, 8, 3, 3), (32, 1, 3, 3)])
def test_muon_steps_as_torchs_does_on_the_same_matrix(shape):
    generator = torch.manual_seed(0)
    kernel = torch.randn(shape, generator=generator).to(memory_format=torch.channels_last)
    start, matrix = kernel.flatten(1).clone(), kernel.flatten(1).clone()
    ours, theirs = Muon([kernel], 0.1, torch.float32), torch.optim.Muon([matrix], adjust_lr_fn="match_rms_adamw")
    ours.param_groups[0]["lr"] = theirs.param_groups[0]["lr"] = 0.01
    for _ in range(3):
        kernel.grad = torch.randn(shape, generator=generator)
        matrix.grad = kernel.grad.flatten(1).clone()
        ours.step()
        theirs.step()
    assert (kernel.flatten(1) - matrix).norm() < 0.05 * (matrix - start).norm()


def test_transplanted_lesions_are_labelled_and_stay_in_the_lungs(phantom, random):
    recipe = load_recipe("standard")
    before = Sampler([prepare("a", *phantom, recipe.preprocessing, lung_rule=False)], recipe).batch(random)
    after = with_other_disease(Batch(*map(torch.clone, before)), Augmentation(transplant=1), random)
    added, denser = (after.targets - before.targets)[:, 0], (after.hu - before.hu)[:, 2]
    assert denser[added > 0.9].median() > 100
    assert denser[before.targets[:, 1] == 0].abs().max() < 0.01
    assert added[before.targets[:, 1] == 0].max() == 0


def test_beyond_a_simulated_field_of_view_there_is_wall_and_no_lung(random):
    ones = torch.ones(16, 3, 128, 128)
    after = from_other_scanner(Batch(-800 * ones, ones, ones), Augmentation(field_of_view=1), random)
    assert torch.allclose(after.hu, 20 - 820 * after.targets, atol=0.01)
    assert all(0.4 < patch.mean() < 0.95 for patch in after.targets)


def test_training_in_float32_does_without_autocast_which_torch_2_4_refuses_on_mps(monkeypatch):
    monkeypatch.setattr("training.fit.losses.fast_precision", lambda device, training: torch.float32)
    monkeypatch.delattr(torch, "autocast")
    objective = Objective(build_network("unet", 1, 3), load_recipe("standard"), torch.device("cpu"))
    ones = torch.ones(2, 3, 32, 32)
    assert objective(Batch(-500 * ones[:, :1], ones, ones)).isfinite()


def test_no_lungs_are_borrowed_from_a_model_that_saw_the_scored_scan(real, tmp_path, monkeypatch):
    for name in ("medseg_000", "medseg_087"):
        shutil.copytree(real(name), tmp_path / "set" / name)
    masks, start = [], scoring.Segmenter
    monkeypatch.setattr(scoring, "Segmenter", lambda one, **mask: masks.append(mask) or start(one, **mask))
    recipe = recipe_file(tmp_path, 1, patch=32, more='classes = ["lesion"]\n[data]\ntest_share = 0.5')
    assert engine.train(tmp_path / "set", tmp_path / "model", recipe=recipe).card.scores["single_slices"]
    assert masks == [{"lung_mask": False}]


def test_each_fold_model_is_given_only_patients_that_it_never_saw(phantom_dataset, tmp_path):
    recipe = load_recipe(recipe_file(tmp_path, 1, patch=32))
    models = fold_models(phantom_dataset, recipe, 2, tmp_path / "folds")
    given = [segmenter.model.name for *_, segmenter in left_out(find_cases(phantom_dataset), models)]
    assert given == ["fold-1", "fold-2", "fold-1", "fold-2", "fold-1"]


def test_no_copy_of_a_scan_is_left_on_disk_while_training_holds_it(phantom_dataset, tmp_path):
    recipe, cases = load_recipe("standard"), find_cases(phantom_dataset)
    members, _ = collect(cases, recipe, tmp_path, silent, lung_rule=False)
    assert not any(tmp_path.iterdir())
    direct = prepare("a", *load_case(cases[-1]), recipe.preprocessing, lung_rule=False)
    assert np.array_equal(members[-1].prepared.hu, direct.hu)
    assert np.array_equal(members[-1].prepared.targets, direct.targets)


def test_unlabelled_pixels_give_no_gradient():
    logits = torch.randn(2, 2, 8, 8, generator=torch.manual_seed(0), requires_grad=True)
    known = torch.ones(2, 2, 8, 8)
    known[0, 1] = 0
    segmentation_loss(logits, torch.ones_like(known), known, 1).sum().backward()
    assert torch.equal(logits.grad != 0, known > 0)


def test_rule_derived_lungs_agree_with_drawn_ones(real_ct, real_scan):
    from COVIDSegLogic.io.labels.reader import read_labels

    truth, every = read_labels(real_ct.parent, real_scan.grid), np.s_[:, ::2, ::2]
    lungs, trusted = rule_derived_lungs(real_scan.array[every], truth.lesion[every] > 0, 1.37**2)
    assert dice(lungs & trusted, (truth.lungs[every] > 0) & trusted) > 0.95


@given(st.lists(st.tuples(st.sampled_from("abcdefgh"), st.sampled_from("0123456789")), min_size=1), st.integers(0, 99))
def test_no_scan_or_seen_patient_is_on_both_sides_of_a_split(cases, seed):
    names, scans = zip(*cases, strict=True)
    patients = merged_patients(names, scans)
    tested = patients_to_test(patients, patients[:1], Data(test_share=0.5), seed)
    assert patients[0] not in tested
    for keys in (names, scans):
        sides = [
            {key for key, patient in zip(keys, patients, strict=True) if (patient in tested) == side}
            for side in (True, False)
        ]
        assert not sides[0] & sides[1]


def test_a_group_of_a_collection_knows_its_patients(real):
    real("radiopaedia_29_86490_1")
    patients = {case.name: case.patient for case in find_cases(real("radiopaedia_29_86491_1").parent)}
    assert patients["radiopaedia_29_86490_1"] == patients["radiopaedia_29_86491_1"]


@pytest.mark.parametrize(
    "text",
    [
        "case,patient\na,p\nb,p\n",
        "\ufeffCase;Patient \r\n A ;P\r\n;\r\nb;p\r\n",
        "Our cohort\n\nx\tpatient\tcase\n1\tp\ta\n2\tp\tb",
    ],
)
def test_manifests_as_people_save_them(tmp_path, text):
    (tmp_path / "cases.csv").write_bytes(text.encode())
    assert read_manifest(tmp_path / "cases.csv") == {"a": "p", "b": "p"}


def test_untouched_drafts_are_left_out_unless_asked_for(phantom, tmp_path):
    case = tmp_path / "set" / "a"
    engine.segment(phantom[0], case)
    write_nrrd(case / "ct.nrrd", phantom[0].grid, [phantom[0].array])
    options = {"start_from": "default", "recipe": recipe_file(tmp_path, 1, "fine-tune")}
    with pytest.raises(COVIDSegError, match="untouched model drafts: 1"):
        engine.train(case.parent, tmp_path / "model", **options)
    assert engine.train(case.parent, tmp_path / "model", include_drafts=True, **options).card.training["cases"] == 1


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[sampling]\npach = 3", "unknown entry 'pach'"),
        ("[sampling]\nbatch = 0", "batch is 0"),
        ("seed = 'a'", "seed is 'a'"),
        ("= 1", "not TOML"),
        ("based_on = 'r.toml'", "itself"),
    ],
)
def test_a_wrong_recipe_names_its_mistake(tmp_path, text, message):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(COVIDSegError, match=message):
        load_recipe(tmp_path / "r.toml")


def test_the_loop_imports_without_the_image_libraries():
    heavy = {"SimpleITK", "pydicom", "nibabel", "nrrd", "isal", "scipy"}
    script = f"import sys, training.fit.loop; assert not {heavy} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", script], cwd=ROOT, check=True)


def test_a_dice_loss_by_patch_weighs_a_missed_small_lesion_like_a_missed_large_one():
    targets = torch.zeros(2, 1, 64, 64)
    targets[0, :, :12, :12] = targets[1, :, :48, :48] = 1

    def dice_loss(missed, by_patch):
        logits, known = 60 * targets - 30, torch.ones_like(targets)
        logits[missed] = -30
        with_dice, without = (segmentation_loss(logits, targets, known, weight, by_patch=by_patch) for weight in (1, 0))
        return float(with_dice - without)

    assert [dice_loss(missed, True) for missed in (0, 1)] == pytest.approx([0.5, 0.5], abs=0.04)
    assert dice_loss(0, False) < 0.05 < 0.8 < dice_loss(1, False)
