"""The one-page PDF."""

import textwrap
import warnings
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import matplotlib as mpl
import numpy as np
from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from .. import __version__
from ..editing.sign_off import Review, ReviewState
from ..findings.details import LESION_COLUMNS, REGION_COLUMNS, Details, lesion_rows, region_rows
from ..findings.measurements import COLUMN_NAMES, Measurements, cautions, severity_in_words, table_rows
from ..findings.regions import DEFINITIONS
from ..io.dicom.series import text
from ..io.scan import Scan
from ..masks.kinds import Layer
from ..masks.labels import Labels
from .pictures import Views

_A4_INCHES = (8.27, 11.69)
_LEFT, _RIGHT, _MIDDLE = 0.07, 0.93, 0.56
_LINE = 0.0145
_INK, _GREY, _WARNING = "#16283c", "#5b6673", "#b3261e"
_LESIONS_SHOWN = 5
# For names that the bundled font cannot write, where the system has one of these.
_CJK_FONTS = (
    "Noto Sans CJK JP",
    "Noto Sans CJK SC",
    "Microsoft YaHei",
    "Malgun Gothic",
    "MS Gothic",
    "Hiragino Sans",
    "WenQuanYi Zen Hei",
)


def write_report(
    path: Path, scan: Scan, labels: Labels, measurements: Measurements, details: Details, review: Review
) -> None:
    installed = set(font_manager.get_font_names())
    fonts = ["DejaVu Sans", *(name for name in _CJK_FONTS if name in installed)]
    style = {"font.family": fonts, "font.size": 8, "text.color": _INK, "text.parse_math": False, "pdf.fonttype": 42}
    with mpl.rc_context(style), warnings.catch_warnings():  # type: ignore[arg-type]
        # The warning about a missing glyph would spell out the patient's name.
        warnings.filterwarnings("ignore", "Glyph")
        page = Figure(figsize=_A4_INCHES)
        page.text(_LEFT, 0.955, "Chest CT: COVID-19 lesion volumes", size=15, weight="bold")
        _heading(page, scan, labels, review)
        _measurements(page, measurements, details)
        _pictures(page, Views(scan.volume, labels))
        _footer(page, review)
        page.savefig(
            path, format="pdf", dpi=200, metadata={"Title": "COVIDSeg report", "Creator": f"COVIDSeg {__version__}"}
        )


def _date(value: str) -> str:
    return f"{value[:4]}-{value[4:6]}-{value[6:]}" if len(value) == 8 else value


def _heading(page: Figure, scan: Scan, labels: Labels, review: Review) -> None:
    size, spacing = scan.volume.grid.shape[::-1], scan.volume.grid.spacing[::-1]
    patient, identifier, study, series = "Not recorded: the scan is not DICOM", "", "", ""
    if scan.series:
        header = scan.series.header
        born = _date(text(header, "PatientBirthDate"))
        name = text(header, "PatientName").replace("^", " ").replace("=", " / ").strip()
        patient = name or "No name recorded"
        identifier = ", ".join(
            filter(None, (scan.series.patient_id, born and f"born {born}", text(header, "PatientSex")))
        )
        study = _date(text(header, "StudyDate"))
        series = " ".join(
            filter(None, (text(header, "SeriesNumber"), text(header, "SeriesDescription"), scan.series.kernel))
        )
    source = labels.source
    edited = "not edited" if labels.is_untouched_draft() else "edited"
    lines = {
        "Patient": patient,
        "ID": identifier,
        "Study date": study,
        "Series": ", ".join(
            filter(
                None, (series, f"{' × '.join(map(str, size))} voxels of {' × '.join(f'{mm:.3g}' for mm in spacing)} mm")
            )
        ),
        "Model": f"{source.model_name} ({source.model_hash[:12]}), {edited}"
        if source
        else "None: labels from elsewhere",
        "Review": "Draft: no reader has signed it" if review.state == ReviewState.DRAFT else review.state.capitalize(),
    }
    for number, (name, value) in enumerate(lines.items()):
        height = 0.928 - number * _LINE
        page.text(_LEFT, height, name, color=_GREY)
        page.text(
            _LEFT + 0.1,
            height,
            _fitted(value or "–", 100),
            weight="bold" if name in ("Patient", "Review") else "normal",
        )


def _fitted(value: str, width: int) -> str:
    value = " ".join(value.split())
    return value if len(value) <= width else value[: width - 1] + "…"


def _table(
    page: Figure,
    top: float,
    edges: Sequence[float],
    header: Sequence[str],
    rows: Sequence[Sequence[str]],
    left: Sequence[int] = (0,),
) -> None:
    """`edges` are where columns start, if they are in `left`, and else where they end."""
    for number, cells in enumerate([header, *rows]):
        for column, (edge, cell) in enumerate(zip(edges, cells, strict=True)):
            height = top - number * _LINE - 0.003 * bool(number)
            page.text(edge, height, cell, ha="left" if column in left else "right", color=_INK if number else _GREY)
    start, end = (_LEFT, _MIDDLE - 0.04) if edges[0] < _MIDDLE else (_MIDDLE, _RIGHT)
    page.add_artist(Line2D([start, end], [top - 0.005] * 2, color=_GREY, linewidth=0.5))


def _measurements(page: Figure, measurements: Measurements, details: Details) -> None:
    share = measurements.involvement_percent
    headline = f"{measurements.lesion_cm3:.1f} cm³ of lesion" + (
        "" if share is None else f", {share:.1f}% of the lungs"
    )
    page.text(_LEFT, 0.822, headline + " shown (partial)" * measurements.partial, size=12, weight="bold")
    severity = [(severity_in_words(measurements), _INK)] if measurements.severity_score is not None else []
    lines = [*severity, *((line, _WARNING) for line in cautions(measurements))]
    for number, (line, colour) in enumerate(lines[:3]):
        page.text(_LEFT, 0.809 - number * _LINE * 0.78, _fitted(line, 120), color=colour)
    _table(page, 0.775, (_LEFT, 0.34, 0.43, 0.52), ("", *COLUMN_NAMES), table_rows(measurements))
    _table(page, 0.775, (_MIDDLE, 0.79, _RIGHT), REGION_COLUMNS, region_rows(details, measurements))
    lesions = lesion_rows(details)
    page.text(_LEFT, 0.678, f"Largest lesions, of {len(lesions)}" if lesions else "No lesion", weight="bold")
    if lesions:
        _table(page, 0.663, (0.13, 0.22, 0.25, 0.32), LESION_COLUMNS, lesions[:_LESIONS_SHOWN], left=(2, 3))


def _pictures(page: Figure, views: Views) -> None:
    for number, index in enumerate(reversed(views.key_planes(0, 3))):
        views.draw(page.add_axes((_LEFT + number * 0.29, 0.405, 0.28, 0.165)), 0, index)
    page.legend(
        handles=views.legend(), loc="center", bbox_to_anchor=(0.5, 0.394), ncols=len(views.kinds), frameon=False
    )
    views.draw(page.add_axes((_LEFT, 0.185, 0.42, 0.195)), 1, views.key_planes(1, 1)[0])
    chart = page.add_axes((_MIDDLE + 0.04, 0.21, _RIGHT - _MIDDLE - 0.04, 0.17))
    spacing = views.scan.grid.spacing
    heights = np.repeat(np.arange(len(views.scan.array) + 1) * spacing[0] / 10, 2)[1:-1]
    start = np.zeros(len(heights))
    for kind in (kind for kind in reversed(views.kinds) if kind.layer == Layer.LESION):
        area = (
            np.repeat(np.count_nonzero(views.layers[Layer.LESION] == kind.label, axis=(1, 2)), 2)
            * spacing[1:].prod()
            / 100
        )
        chart.fill_betweenx(heights, start, start + area, color=kind.colour, linewidth=0)
        start = start + area
    chart.set(
        xlabel="Lesion in the slice (cm²)",
        ylabel="Height (cm)",
        xlim=(0, max(1, 1.05 * start.max())),
        ylim=(0, heights[-1]),
    )
    chart.spines[["top", "right"]].set_visible(False)


def _footer(page: Figure, review: Review) -> None:
    signed = [step for step in review.steps if step.state != ReviewState.DRAFT][-3:]
    for number, step in enumerate(signed):
        when = f"{datetime.fromisoformat(step.when):%Y-%m-%d %H:%M} UTC"
        what = f"{step.note.capitalize() or step.state.capitalize()} by {_fitted(step.who, 26) or 'an unnamed reader'}"
        page.text(_LEFT, 0.155 - number * _LINE, f"{what}, {when}")
    page.add_artist(Line2D([0.64, _RIGHT], [0.13, 0.13], color=_GREY, linewidth=0.5))
    page.text(0.64, 0.118, "Signature and date", color=_GREY)
    page.text(
        _LEFT,
        0.098,
        textwrap.fill(f"Lung volumes include their lesions. {DEFINITIONS}", 140),
        size=7,
        color=_GREY,
        va="top",
    )
    page.text(_LEFT, 0.045, "For research use. Not a medical device.", weight="bold")
    page.text(_RIGHT, 0.045, f"COVIDSeg {__version__}, {datetime.now().astimezone():%Y-%m-%d}", ha="right", color=_GREY)
