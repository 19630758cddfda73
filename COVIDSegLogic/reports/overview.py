"""The demo's picture."""

from pathlib import Path

from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from ..imaging.volume import Volume
from ..masks.labels import Labels
from .pictures import AXIAL, Views


def write_overview(path: Path, scan: Volume, labels: Labels, title: str) -> None:
    views = Views(scan, labels)
    pictures = [*(views.picture(AXIAL, index) for index in views.key_planes(AXIAL, 2)), views.coronal_overview({})]
    figure = Figure(figsize=(12, 4.2), layout="constrained")
    for axes, picture in zip(figure.subplots(1, len(pictures)), pictures, strict=True):
        axes.imshow(picture)
        axes.set_axis_off()
    figure.suptitle(title, parse_math=False)
    legend = [Line2D([], [], color=kind.colour, label=kind.title) for kind in views.kinds]
    figure.legend(handles=legend, loc="outside lower center", ncols=len(legend), frameon=False)
    figure.savefig(path, dpi=100)
