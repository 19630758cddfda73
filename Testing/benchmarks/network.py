"""The default network against this CPU's matrix peak, and a training step against a plain PyTorch loop's."""

import copy
import dataclasses
import tempfile
import time
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

from COVIDSegLogic.inference.devices import CPU, fast_precision
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.phantom import chest_phantom
from training.checkpoint import Checkpoint
from training.loop import Trainer
from training.preparation import prepare
from training.recipe import load_recipe

STEPS = 60


def seconds(work, repeats):
    work()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    return (time.perf_counter() - start) / repeats


model, precision, recipe = Model.load("default"), fast_precision(CPU), load_recipe("standard")
channels = recipe.preprocessing.channels
slices, matrix = torch.zeros(4, channels, 192, 256), torch.randn(2048, 2048).to(precision)
with FlopCounterMode(display=False) as counter:
    model.network(slices)
peak = 2 * len(matrix) ** 3 / seconds(lambda: matrix @ matrix, 20)
reached = counter.get_total_flops() / seconds(lambda: model.probabilities(slices, precision), 40)
print(f"In {precision}: matrices {peak / 1e9:.0f} GFLOP/s, the network {reached / 1e9:.0f} ({reached / peak:.0%})")

plain = copy.deepcopy(model.network).train()
optimiser = torch.optim.AdamW(plain.parameters())
batch = torch.randn(recipe.sampling.batch, channels, recipe.sampling.patch, recipe.sampling.patch)


def plain_step():
    optimiser.zero_grad()
    logits = plain(batch)
    torch.nn.functional.binary_cross_entropy_with_logits(logits, torch.zeros_like(logits)).backward()
    optimiser.step()


theirs = seconds(plain_step, STEPS // 3)
recipe = dataclasses.replace(recipe, optimisation=dataclasses.replace(recipe.optimisation, steps=STEPS))
trainer = Trainer(model.network, [prepare("a", *chest_phantom(), recipe.preprocessing, False)], recipe, CPU)
with tempfile.TemporaryDirectory() as folder:
    ours = trainer.run(Checkpoint(Path(folder) / "checkpoint", ""), lambda *_: None).seconds / STEPS
print(f"A training step: plain, on a ready batch, {theirs:.3f} s; ours, augmentation included, {ours:.3f} s")
print(f"{theirs / ours:.1f} times as fast")
