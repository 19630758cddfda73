"""Slices with their outlines."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..imaging.boxes import bounding_box, full_box, padded_box
from ..imaging.hounsfield import LUNG_WINDOW_HU
from ..imaging.volume import Volume
from ..masks.kinds import DRAWN_LAYERS, Kind, Layer
from ..masks.labels import Labels
from ..masks.posture import anatomical_orientation

_MARGIN_MM = 15


class Views:
    """A scan and its labels as a radiologist looks at them, cropped to the lungs."""

    def __init__(self, scan: Volume, labels: Labels) -> None:
        orientation = anatomical_orientation(labels)
        scan = orientation.turn(scan)
        layers = {layer: orientation.turn_array(labels.layer(layer)) for layer in DRAWN_LAYERS}
        filled = bounding_box(layers[Layer.LUNGS] | layers[Layer.LESION]) or full_box(scan.grid.shape)
        box = padded_box(filled, _MARGIN_MM / scan.grid.spacing, scan.grid.shape)
        self.scan = scan.cropped(box)
        self.layers = {layer: array[box] for layer, array in layers.items()}
        self.kinds = [kind for kind in Kind if kind in labels.kinds and kind.layer in DRAWN_LAYERS]

    def key_planes(self, axis: int, count: int) -> list[int]:
        """In each of `count` bands along `axis`, the plane with the most lesion, or else the middle one."""
        area = np.count_nonzero(self.layers[Layer.LESION], axis=tuple(other for other in range(3) if other != axis))
        bands = [band for band in np.array_split(np.arange(len(area)), count) if len(band)]
        return [int(band[area[band].argmax() if area[band].any() else len(band) // 2]) for band in bands]

    def draw(self, axes: Axes, axis: int, index: int) -> None:
        """Axis 0 gives an axial view and 1 a coronal one."""
        spacing = np.delete(self.scan.grid.spacing, axis)
        plane = np.moveaxis(self.scan.array, axis, 0)[index]
        low, high = LUNG_WINDOW_HU
        axes.imshow(
            plane, cmap="gray", vmin=low, vmax=high, aspect=spacing[0] / spacing[1], origin="lower" if axis else "upper"
        )
        axes.set_autoscale_on(False)
        for kind in sorted(self.kinds, key=lambda kind: kind.layer == Layer.LESION):
            mask = np.pad(np.moveaxis(self.layers[kind.layer], axis, 0)[index] == kind.label, 1)
            if mask.any():
                rows, columns = (np.arange(size) - 1 for size in mask.shape)
                width = 0.9 if kind.layer == Layer.LESION else 0.5
                axes.contour(columns, rows, mask, [0.5], colors=[kind.colour], linewidths=width)
        for side, place in (("R", 0.03), ("L", 0.97)):
            axes.text(
                place, 0.97, side, transform=axes.transAxes, ha="center", va="top", color="#2f9bff", weight="bold"
            )
        axes.set_axis_off()

    def legend(self) -> list[Line2D]:
        return [Line2D([], [], color=kind.colour, label=kind.title) for kind in self.kinds]


def write_overview(path: Path, scan: Volume, labels: Labels, title: str) -> None:
    views = Views(scan, labels)
    planes = [(0, index) for index in reversed(views.key_planes(0, 2))] + [(1, views.key_planes(1, 1)[0])]
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, (axis, index) in zip(figure.subplots(1, len(planes)), planes, strict=True):
        views.draw(axes, axis, index)
    figure.suptitle(title, parse_math=False)
    figure.legend(handles=views.legend(), loc="outside lower center", ncols=len(views.kinds), frameon=False)
    figure.savefig(path, dpi=100)
