"""A small live plot of the training loss. Slicer's own plots would take over the reader's layout."""

import itertools
from collections.abc import Sequence
from typing import Any

import qt

_WIDTH, _HEIGHT = 340, 120
_LEFT, _EDGE = 44, 18


def draw_losses(label: Any, losses: Sequence[Sequence[float]]) -> None:
    last_step = max(step for step, _ in losses)
    low, high = min(loss for _, loss in losses), max(loss for _, loss in losses)
    points = [
        (
            round(_LEFT + (_WIDTH - _LEFT - 4) * step / last_step),
            round(_HEIGHT - _EDGE - (_HEIGHT - 2 * _EDGE) * (loss - low) / ((high - low) or 1)),
        )
        for step, loss in losses
    ]
    picture = qt.QPixmap(_WIDTH, _HEIGHT)
    picture.fill(qt.QColor("white"))
    painter = qt.QPainter()
    painter.begin(picture)
    painter.setRenderHint(qt.QPainter.Antialiasing)
    painter.setPen(qt.QColor("black"))
    painter.drawText(2, _EDGE + 4, f"{high:.3f}")
    painter.drawText(2, _HEIGHT - _EDGE + 4, f"{low:.3f}")
    painter.drawText(_LEFT, _HEIGHT - 3, f"Training loss, to step {last_step:.0f}")
    painter.setPen(qt.QColor("#0a6ebd"))
    for start, end in itertools.pairwise(points):
        painter.drawLine(*start, *end)
    painter.end()
    label.setPixmap(picture)
    label.setFixedHeight(_HEIGHT)
    label.visible = True
