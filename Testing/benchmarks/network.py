"""The default network against this machine's matrix peak, and a training step against a plain PyTorch loop's."""

import copy
import dataclasses
import tempfile
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from COVIDSegLogic.inference.devices import choose_device, fast_precision
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.masks.phantom_labels import chest_phantom
from training.data.preparation import prepare
from training.fit.checkpoint import Checkpoint
from training.fit.loop import Trainer
from training.recipes.recipe import load_recipe

from .timing import median_seconds

STEPS = 60

device, _ = choose_device("auto")
model, precision, recipe = Model.load("default"), fast_precision(device), load_recipe("standard")
channels = recipe.preprocessing.channels
count, side = (4, 2048) if device.type == "cpu" else (84, 8192)
slices, matrix = torch.rand(count, channels, 192, 256) * -1000, torch.randn(side, side).to(device, precision)
with FlopCounterMode(display=False) as counter:
    model.network(slices[:1])
slices = slices.to(device)
# Reading a value waits for a GPU to finish.
peak = 2 * side**3 / median_seconds(lambda: float((matrix @ matrix)[0, 0]), 20)
seconds = median_seconds(lambda: float(model.probabilities(slices, precision)[0, 0, 0, 0]), 40)
reached = count * counter.get_total_flops() / seconds
print(f"In {precision}: matrices {peak / 1e9:.0f} GFLOP/s, the network {reached / 1e9:.0f} ({reached / peak:.0%})")

plain = copy.deepcopy(model.network).to(device).train()
optimiser = torch.optim.AdamW(plain.parameters())
batch = torch.randn(recipe.sampling.batch, channels, recipe.sampling.patch, recipe.sampling.patch, device=device)


def plain_step():
    optimiser.zero_grad()
    logits = plain(batch)
    loss = torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits))
    loss.backward()
    optimiser.step()
    return loss.item()


def our_step_seconds():
    with tempfile.TemporaryDirectory() as folder:
        trainer = Trainer(model.network, cases, recipe, device)
        return trainer.run(Checkpoint(Path(folder) / "checkpoint", ""), lambda *_: None).seconds / STEPS


theirs = median_seconds(plain_step, STEPS // 3)
recipe = dataclasses.replace(recipe, optimisation=dataclasses.replace(recipe.optimisation, steps=STEPS))
cases = [prepare("a", *chest_phantom(), recipe.preprocessing, False)]
_, ours = our_step_seconds(), our_step_seconds()
print(f"A training step: plain, on a ready batch, {theirs:.3f} s; ours, augmentation included, {ours:.3f} s")
print(f"{theirs / ours:.1f} times as fast")
