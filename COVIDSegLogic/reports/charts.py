"""The PDFs' charts."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from reportlab.graphics.charts.lineplots import LinePlot
from reportlab.graphics.shapes import Drawing
from reportlab.graphics.widgets.markers import makeMarker
from reportlab.lib.colors import Color
from reportlab.platypus import Flowable

from ..masks.kinds import Layer
from .pages import FONT, GREY, RULE
from .pictures import Colour, Views

CLEAR_LUNG: Colour = (0.68, 0.73, 0.79)
_LOWEST_HU, _HIGHEST_HU, _BIN_HU = -1050, 200, 25
_MOST_SLICES = 60


def density_histogram(views: Views, width: float, height: float) -> Flowable:
    """The share of the lungs in each band of HU, with the lesions' classes stacked under the clear lung."""
    sample = np.s_[:: len(views.scan.array) // _MOST_SLICES + 1]
    lesion = views.layers[Layer.LESION][sample]
    inside = (views.layers[Layer.LUNGS][sample] | lesion) > 0
    hu, classes = np.nan_to_num(views.scan.array[sample][inside], nan=_LOWEST_HU), lesion[inside]
    edges = np.arange(_LOWEST_HU, _HIGHEST_HU + 1, _BIN_HU)
    bands = (hu.astype(np.int32).clip(_LOWEST_HU, _HIGHEST_HU - 1) - _LOWEST_HU) // _BIN_HU
    stacked = [(kind.label, kind.colour) for kind in reversed(views.kinds_in(Layer.LESION))]
    stacked.append((0, CLEAR_LUNG))
    counts = [np.bincount(bands[classes == label], minlength=len(edges) - 1) for label, _ in stacked]
    tops = 100 * np.cumsum(counts, axis=0) / max(1, len(hu))
    plot = _plot(width, height, float(tops.max()))
    plot.data = [list(zip(edges.repeat(2)[1:-1].tolist(), top.repeat(2).tolist(), strict=True)) for top in tops[::-1]]
    for number, (_, colour) in enumerate(reversed(stacked)):
        line = plot.lines[number]
        line.inFill, line.fillColor, line.strokeColor = True, Color(*colour), Color(*colour, alpha=0)
    plot.xValueAxis.valueMin, plot.xValueAxis.valueMax = _LOWEST_HU, _HIGHEST_HU
    plot.xValueAxis.valueSteps = list(range(-1000, _HIGHEST_HU + 1, 200))
    return Drawing(width, height, plot)


def curves(times: Sequence[int], values: Mapping[Colour, Sequence[float]], width: float, height: float) -> Flowable:
    plot = _plot(width, height, max(map(max, values.values())))
    plot.data = [list(zip(times, series, strict=True)) for series in values.values()]
    for number, colour in enumerate(values):
        line = plot.lines[number]
        line.strokeColor, line.strokeWidth = Color(*colour), 1.2
        line.symbol = makeMarker("FilledCircle", size=4, fillColor=Color(*colour), strokeColor=None)
    plot.xValueAxis.valueMin, plot.xValueAxis.valueMax = min(times), max(times)
    plot.xValueAxis.valueSteps = sorted(set(times))
    return Drawing(width, height, plot)


def _plot(width: float, height: float, highest: float) -> Any:
    plot = LinePlot()
    plot.x, plot.y, plot.width, plot.height = 26, 16, width - 36, height - 22
    for axis in (plot.xValueAxis, plot.yValueAxis):
        axis.labels.fontName, axis.labels.fontSize, axis.labels.fillColor = FONT, 7, GREY
        axis.strokeColor, axis.strokeWidth, axis.labelTextFormat = GREY, 0.5, "%g"
    plot.yValueAxis.valueMin, plot.yValueAxis.valueMax = 0, max(1, 1.05 * highest)
    plot.yValueAxis.visibleGrid, plot.yValueAxis.gridStrokeColor, plot.yValueAxis.gridStrokeWidth = True, RULE, 0.25
    return plot
