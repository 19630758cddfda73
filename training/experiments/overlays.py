"""Pictures of one test case: the prediction against the truth, and one pixel's PSGR links."""

from pathlib import Path

import numpy as np
import torch
from matplotlib.figure import Figure
from torch.nn import functional

from COVIDSegLogic.imaging.boxes import Array
from COVIDSegLogic.imaging.hounsfield import LUNG_WINDOW_HU
from COVIDSegLogic.imaging.orientation import Orientation, upright
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.preprocessing import WorkingGrid, normalised, without_context
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.model.networks.psgr import PSGR

TRUTH_COLOUR, PREDICTION_COLOUR = "#00c853", "#ff3d00"


def _key_slice(truth: Labels) -> int:
    return int(np.count_nonzero(Orientation.of(truth.grid).turn_array(truth.lesion), axis=(1, 2)).argmax())


def _picture(plane: Array) -> Figure:
    figure = Figure(figsize=(3, 3))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(plane, cmap="gray", vmin=LUNG_WINDOW_HU[0], vmax=LUNG_WINDOW_HU[1])
    axes.set_axis_off()
    return figure


def write_overlay(path: Path, scan: Volume, predicted: Labels, truth: Labels) -> None:
    turn, index = Orientation.of(scan.grid).turn_array, _key_slice(truth)
    figure = _picture(turn(scan.array)[index])
    for labels, colour in ((truth, TRUTH_COLOUR), (predicted, PREDICTION_COLOUR)):
        if (mask := turn(labels.lesion)[index] > 0).any():
            figure.axes[0].contour(mask, [0.5], colors=[colour], linewidths=0.7)
    figure.savefig(path, dpi=100)


@torch.no_grad()
def write_links(path: Path, model: Model, scan: Volume, truth: Labels) -> None:
    """Writes nothing for a network without PSGR."""
    module = next((part for part in model.network.modules() if isinstance(part, PSGR)), None)
    if module is None:
        return
    scan, preprocessing = upright(scan), model.card.preprocessing
    working, index = WorkingGrid(scan, preprocessing, CPU), _key_slice(truth)
    hu = working.image(working.from_scan[0][:, index].argmax(0, keepdims=True))
    size = [max(1, round(side / model.network.size_multiple)) * model.network.size_multiple for side in hu.shape[1:]]
    slices = functional.interpolate(
        normalised(without_context(hu, preprocessing), preprocessing), size, mode="bilinear"
    )
    inputs = []
    with module.register_forward_pre_hook(lambda _, given: inputs.extend(given)):
        model.network(slices)
    _, uncertain, links = module.graph(*inputs)
    (height, width), (rows, columns) = scan.grid.shape[1:], inputs[0].shape[-2:]
    figure = _picture(scan.array[index])
    weights = links[0, 0].reshape(rows, columns).numpy()
    strength = np.sqrt(weights / max(weights.max(), 1e-12))
    figure.axes[0].imshow(strength, cmap="autumn", alpha=0.8 * strength, extent=(-0.5, width - 0.5, height - 0.5, -0.5))
    row, column = divmod(int(uncertain[0, 0]), columns)
    figure.axes[0].plot((column + 0.5) * width / columns, (row + 0.5) * height / rows, "+", color="cyan", markersize=12)
    figure.savefig(path, dpi=100)
