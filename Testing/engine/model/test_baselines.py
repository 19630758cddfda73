import pytest
import safetensors.torch
import torch

from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.model.networks import ARCHITECTURE_NAMES
from COVIDSegLogic.model.networks.architectures import build_network, parameter_counts
from COVIDSegLogic.model.networks.baselines.fcn import WideConvolution
from COVIDSegLogic.model.networks.baselines.miniseg import TwoPaths
from COVIDSegLogic.model.networks.baselines.resnet import ResNet50
from COVIDSegLogic.model.networks.baselines.self_attention import ChannelAttention, CrissCrossAttention
from training.fit.fitting import new_network
from training.recipes.recipe import Recipe

BASELINES = ARCHITECTURE_NAMES[ARCHITECTURE_NAMES.index("fcn-8s") :]


def test_the_baselines_have_their_usual_sizes():
    counts = parameter_counts()
    usual = {
        "fcn-8s": 134.3e6,
        "deeplabv3plus": 40.3e6,
        "unet-plus-plus": 9.16e6,
        "attention-unet-large": 34.9e6,
        "danet": 47.4e6,
        "ccnet": 47.4e6,
        # The authors' network has 33.1e6, with Res2Net and its unused classifier in place of ResNet-50.
        "inf-net": 30.9e6,
        "miniseg": 83e3,
    }
    assert {name: counts[name] for name in BASELINES} == pytest.approx(usual, rel=0.02)


@pytest.mark.parametrize("architecture", BASELINES)
def test_every_weight_of_a_baseline_has_a_part_in_its_answer(architecture):
    network = build_network(architecture, 3, 2, {"narrowing": 32})
    size = network.size_multiple
    logits = network(torch.randn(2, 3, 2 * size, 3 * size))
    assert logits.shape == (2, 2, 2 * size, 3 * size)
    logits.mean().backward()
    assert all(weights.grad is not None and weights.grad.isfinite().all() for weights in network.parameters())


def test_criss_cross_attention_is_full_attention_masked_to_a_row_and_a_column():
    module, features = CrissCrossAttention(16), torch.randn(2, 16, 3, 5)
    queries, keys, values = (project(features).flatten(2) for project in module.projections)
    rows, columns = torch.arange(15) // 5, torch.arange(15) % 5
    apart = (rows[:, None] != rows) & (columns[:, None] != columns)
    expected = values @ (queries.mT @ keys).masked_fill(apart, -torch.inf).softmax(dim=-1).mT
    assert torch.allclose(module.gathered(features).flatten(2), expected, atol=1e-5)


def test_a_wide_convolution_is_a_convolution():
    module, features = WideConvolution(3, 4, 7), torch.randn(2, 3, 4, 9)
    assert torch.allclose(module(features), torch.conv2d(features, module.weight, module.bias, padding=3), atol=1e-5)


def reload_without_factors(module):
    module.load_state_dict({name: one for name, one in module.state_dict().items() if not name.endswith(".value")})


def test_a_channel_gathers_the_least_like_it_unless_its_weights_were_saved_without_the_sign():
    module, features = ChannelAttention(), 10 * torch.eye(2).reshape(1, 2, 1, 2)
    module.load_state_dict(module.state_dict())
    assert torch.allclose(module.gathered(features), features.flip(1))
    reload_without_factors(module)
    assert torch.allclose(module.gathered(features), features)
    saved_again = ChannelAttention()
    saved_again.load_state_dict(module.state_dict())
    assert torch.allclose(saved_again.gathered(features), features)


def test_both_paths_of_miniseg_read_their_sum_unless_its_weights_were_saved_without_the_link():
    stage, slices = TwoPaths(1, 8, 3, is_first=True), torch.randn(2, 1, 8, 8)
    deep, shallow = stage.entry(slices), stage.shallow_entry(slices)
    assert torch.allclose(stage(slices, slices)[1], shallow + stage.shallow_blocks[0](deep + shallow))
    reload_without_factors(stage)
    assert torch.allclose(stage(slices, slices)[1], shallow + stage.shallow_blocks[0](shallow))


@torch.no_grad()
def test_a_backbone_starts_from_a_colour_classifier_and_the_card_has_no_path(tmp_path):
    colour, path = ResNet50(3, 32, 32).eval(), tmp_path / "resnet.safetensors"
    safetensors.torch.save_file(colour.state_dict() | {"fc.bias": torch.zeros(1000)}, path)
    recipe = Recipe("inf-net", {"narrowing": 32}, backbone_weights=str(path))
    grey = torch.randn(1, 1, 32, 32)
    found = new_network(recipe).backbone.eval()(grey)[-1]
    assert torch.allclose(found, colour(grey.expand(-1, 3, -1, -1))[-1], atol=1e-5)
    assert recipe.for_card()["backbone_weights"] == "resnet.safetensors"
    for architecture, file, words in (
        ("miniseg", path, "has no ResNet-50"),
        ("danet", path, "does not fit"),
        ("danet", tmp_path / "missing", "does not fit"),
    ):
        with pytest.raises(COVIDSegError, match=words):
            new_network(Recipe(architecture, {"narrowing": 16}, backbone_weights=str(file)))
