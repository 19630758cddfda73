import dataclasses

import numpy as np
import safetensors.torch
import torch
from typer.testing import CliRunner

from COVIDSegLogic.editing.click_network import SHIPPED, load_click_network
from COVIDSegLogic.editing.neighbourhood import CELLS, FEATURES, MIDDLE, NEAR_STEP_MM, Neighbourhood
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.inference.pipeline import Segmenter
from training import click_training
from training.clicks.learning import TorchClickNetwork

from ..real_data import STORED_MODEL


def test_numpy_runs_the_shipped_network_as_torch_does(random):
    features = random.standard_normal((CELLS, CELLS, CELLS, FEATURES), np.float32)
    network = TorchClickNetwork()
    network.load_state_dict(safetensors.torch.load_file(SHIPPED))
    expected = network(torch.from_numpy(features)[None])[0].detach().numpy()
    np.testing.assert_allclose(load_click_network().logits(features), expected, rtol=1e-3, atol=1e-3)


def test_a_short_training_learns_that_a_mistake_lies_round_the_click(phantom_dataset, phantom, tmp_path):
    scan, draft = phantom[0], Segmenter(STORED_MODEL).segment(phantom[0]).draft
    arguments = [phantom_dataset, tmp_path / "weights", STORED_MODEL, "--steps", 20]
    arguments += ["--leave-out", "case 1,case 2,case 3,case 4"]
    CliRunner().invoke(click_training.app, list(map(str, arguments)), catch_exceptions=False)
    missed = Revision(dataclasses.replace(draft, packed=draft.packed & 0xFF))
    features = Neighbourhood(scan.grid, (25, 86, 142), NEAR_STEP_MM).features(missed, scan, adds=True)
    logits = load_click_network(tmp_path / "weights").logits(features)
    assert logits[MIDDLE].mean() > logits.mean() + 1
