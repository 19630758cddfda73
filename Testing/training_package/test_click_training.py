import numpy as np
import pytest
import safetensors.torch
import torch

from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.catalog import find_model
from COVIDSegLogic.editing.click_network import CENTRE, SHIPPED, ClickNetwork, load_click_network
from COVIDSegLogic.inference.devices import choose_device
from training.clicks.episodes import Regions
from training.clicks.examples import examples
from training.clicks.fitting import TrainableClickNetwork, fit
from training.dataset import find_cases

DEVICE, _ = choose_device("auto")


@pytest.fixture(scope="module")
def phantoms(phantom_dataset):
    return examples(find_cases(phantom_dataset)[:2], [find_model("default")])


@pytest.fixture(scope="module")
def click(phantoms):
    torch.manual_seed(0)
    return [part.cpu() for part in Regions(phantoms, DEVICE).draw(4, np.random.default_rng(0)).click(torch.float32)]


def test_numpy_gives_what_torch_does(click):
    network = TrainableClickNetwork()
    network(click[0])
    network.load_state_dict(safetensors.torch.load_file(SHIPPED))
    expected = network(click[0][:1])[0].detach().numpy()
    assert np.ptp(expected) > 1
    assert np.allclose(load_click_network().shifts(list(click[0][0].numpy())), expected, atol=0.01)


def test_each_click_is_on_a_mistake_of_its_own_kind(click):
    logit, truth = (cubes[:, CENTRE, CENTRE, CENTRE] for cubes in click[1:3])
    signs = click[3].flatten()
    assert (logit * signs < 0).all()
    assert ((truth - (logit > 0).float()) * signs > 0).all()


def test_training_learns_to_follow_the_click(phantoms, click):
    network = ClickNetwork({name: weights.cpu().numpy() for name, weights in fit(phantoms, DEVICE, 12).items()})
    assert all(network.shifts(list(cube.numpy()))[CENTRE, CENTRE, CENTRE] > 0 for cube in click[0])


def test_a_model_that_has_seen_every_scan_gives_no_examples(real_ct):
    with pytest.raises(COVIDSegError, match="fold models"):
        examples(find_cases(real_ct.parent), [find_model("default")])
