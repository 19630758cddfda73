"""What only a GPU can show. These need neither Slicer nor real CT."""

import dataclasses

import pytest
import torch

import COVIDSegLogic as engine
from COVIDSegLogic.inference.devices import choose_device
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.model.networks import ARCHITECTURE_NAMES
from COVIDSegLogic.support.errors import CancelledError
from COVIDSegLogic.support.progress import silent
from training.data.collection import collect
from training.data.dataset import find_cases
from training.fit.fitting import Fitting
from training.recipes.recipe import load_recipe

GPU = choose_device("auto")[0].type
pytestmark = pytest.mark.skipif(GPU == "cpu", reason="no GPU")


@pytest.fixture(scope="module")
def members(phantom_dataset, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    return collect(find_cases(phantom_dataset), load_recipe("standard"), scratch, silent, lung_rule=False)[0]


def short_recipe(steps, patch):
    return load_recipe("standard", {"sampling": {"patch": patch, "batch": 4}, "optimisation": {"steps": steps}})


@pytest.mark.parametrize("model", ["default", "attention-unet", "unet"])
def test_each_shipped_model_agrees_with_float32_on_the_cpu(phantom, model):
    segmenter = Segmenter(model)
    fast, plain = segmenter.segment(phantom[0]), segmenter.segment(phantom[0], "cpu", plain=True)
    assert (fast.device, fast.notices) == (GPU, [])
    assert dice(fast.labels.lesion > 0, plain.labels.lesion > 0) > 0.99
    assert dice(fast.labels.lungs == 1, plain.labels.lungs == 1) > 0.999


@pytest.mark.skipif(GPU != "cuda", reason="needs CUDA")
def test_a_full_card_gives_the_cpus_result_and_is_used_again_once_it_has_room(phantom):
    segmenter = Segmenter()
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(1e-5)
    try:
        starved = segmenter.segment(phantom[0])
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert (starved.device, starved.labels.digest()) == ("cpu", segmenter.segment(phantom[0], "cpu").labels.digest())
    assert "out of memory" in starved.notices[0]
    assert segmenter.segment(phantom[0]).device == "cuda"


@pytest.mark.parametrize("architecture", ARCHITECTURE_NAMES)
def test_every_architecture_trains_and_segments(members, phantom, tmp_path, architecture):
    fitting = Fitting(dataclasses.replace(short_recipe(2, 32), architecture=architecture), members)
    model, _ = fitting.run("model", tmp_path, GPU, None, lambda *_: None)
    assert (model.card.training["device"], fitting.notices) == (GPU, [])
    assert Segmenter(model, lung_mask=False).segment(phantom[0]).device == GPU


@pytest.mark.parametrize(("first", "then"), [(GPU, GPU), (GPU, "cpu"), ("cpu", GPU)])
def test_a_stopped_training_goes_on_on_either_device(members, tmp_path, monkeypatch, first, then):
    monkeypatch.setattr("training.fit.loop._REPORT_SECONDS", 0)
    fitting, steps = Fitting(short_recipe(6, 64), members), []

    def report(share, position):
        steps.append(position.step)
        if position.step == 3:
            raise CancelledError

    with pytest.raises(CancelledError):
        fitting.run("model", tmp_path, first, None, report)
    model, _ = fitting.run("model", tmp_path, then, None, report)
    assert (steps, model.card.training["device"]) == ([1, 2, 3, 4, 5, 6], then)


def test_fine_tuning_learns_the_phantoms_lesions(phantom_dataset, tmp_path):
    card = engine.train(phantom_dataset, tmp_path / "model", start_from="default", minutes=0.1).card
    assert card.training["device"] == GPU
    assert card.scores["volumes"]["dice"] > max(0.8, card.scores["comparison"]["old"]["dice"])
