"""The report of one scan: a page of words and figures, and a page of pictures."""

import itertools
from collections.abc import Iterator
from datetime import UTC, datetime

import numpy as np
from reportlab.lib.units import mm
from reportlab.platypus import Flowable, KeepTogether, PageBreak, Spacer

from ..editing.sign_off import Review, ReviewState
from ..findings import pleura
from ..findings.details import REGION_COLUMNS, region_rows
from ..findings.lobes import lobe_points
from ..findings.measurements import (
    COLUMN_NAMES,
    Measurements,
    as_reviewed,
    cautions,
    range_in_words,
    severity_in_words,
    table_rows,
)
from ..findings.regions import DEFINITIONS
from ..masks.kinds import Layer
from ..masks.labels import Labels
from .charts import CLEAR_LUNG, density_histogram
from .identification import case_entries, image_number, running_title
from .impression import ANY_CAUSE, impression, in_clinical_words, percent
from .pages import (
    ALERT,
    HALF,
    HEADING,
    NOTE,
    STRONG,
    WARNING,
    as_pdf,
    entry_table,
    figure,
    legend,
    paragraph,
    side_by_side,
    signature_line,
    table,
)
from .pictures import AXIAL, Views
from .reportable import Reportable

_LESIONS_SHOWN = 5
_SMALLEST_LISTED_CM3 = 0.1
_KEY_SLICES = 4
_PICTURE_HEIGHT = 68 * mm
_POINTS = "A lobe gets 1 point under 5%, 2 up to 25%, 3 under 50%, 4 up to 75% and 5 above."
_STATUS = {
    ReviewState.DRAFT: "Draft: no reader has signed it",
    ReviewState.REFINED: "Preliminary: refined, not approved",
    ReviewState.CHECKED: "Preliminary: checked, not approved",
    ReviewState.APPROVED: "Approved",
}


def report_pdf(case: Reportable) -> bytes:
    entries, status = case_entries(case), _STATUS[case.review.state]
    story = [
        entry_table(entries),
        *([] if case.review.approval else [paragraph(f"{status}.", ALERT)]),
        *_impression(case),
        *_tables(case),
        KeepTogether(list(_sign_off(case))),
        PageBreak(),
        *_pictures(case),
    ]
    return as_pdf("Chest CT: volume of lung opacities", running_title(entries), status, story)


def _summary(measurements: Measurements) -> list[str]:
    """The main figures, a line each."""
    share = measurements.involvement_percent
    volume = f"{measurements.lesion_cm3:.1f} cm³ of lesion" + (
        "" if share is None else f", {percent(share)} of the lungs"
    )
    volume += " shown (partial)." if measurements.partial else "."
    return [volume, range_in_words(measurements), severity_in_words(measurements)]


def _impression(case: Reportable) -> Iterator[Flowable]:
    yield paragraph("Impression", HEADING)
    yield paragraph(" ".join(impression(case.measurements, case.details)))
    yield from (paragraph(line, STRONG) for line in _summary(as_reviewed(case.measurements, case.review)) if line)
    yield from (paragraph(line, WARNING) for line in cautions(case.measurements))
    yield paragraph(ANY_CAUSE, NOTE)
    for step in case.review.signatures:
        if step.comment:
            is_outdated = step.lesion_cm3 != case.review.steps[-1].lesion_cm3
            yield paragraph(f"Comment by {step.who}{', before later edits' * is_outdated}", HEADING)
            yield paragraph(step.comment)


def _tables(case: Reportable) -> Iterator[Flowable]:
    measurements = case.measurements
    volumes = table(("", *COLUMN_NAMES), table_rows(measurements), (2.2, 1, 1, 1), HALF)
    yield side_by_side([paragraph("Volumes", HEADING), volumes], list(_lobes(measurements)), space=10)
    rows = region_rows(case.details, measurements)[: len(case.details.regions)]
    regions = table(REGION_COLUMNS, [list(map(in_clinical_words, row)) for row in rows], (1, 1, 1.2), HALF)
    yield side_by_side([paragraph("Regions", HEADING), regions] if rows else [], list(_lesions(case)), space=10)
    yield Spacer(0, 6)
    notes = ("Lung volumes include their lesions.", _POINTS, in_clinical_words(DEFINITIONS), pleura.DEFINITION)
    yield paragraph(" ".join(notes), NOTE)


def _lobes(measurements: Measurements) -> Iterator[Flowable]:
    if not measurements.lobes:
        return
    score = measurements.severity_score
    rows = [
        [
            f"{name.capitalize()} lobe",
            f"{lobe.lesion_cm3:.1f}",
            "–" if (share := lobe.involvement_percent) is None else percent(share).replace("under ", "<"),
            "–" if score is None else str(lobe_points(share or 0)),
        ]
        for name, lobe in sorted(measurements.lobes.items(), key=lambda pair: pair[0].startswith("left"))
    ]
    rows += [] if score is None else [["Severity score", "", "", f"{score} of 25"]]
    yield paragraph("Lobes" + " (estimated)" * measurements.lobes_estimated, HEADING)
    yield table(("", "Lesion (cm³)", "Involved", "Points"), rows, (2, 1.4, 1.1, 1), HALF)


def _lesions(case: Reportable) -> Iterator[Flowable]:
    if not (lesions := case.details.lesions):
        return
    # A thick slice's voxel can be larger than the limit.
    smallest = max(_SMALLEST_LISTED_CM3, 1.5 * case.labels.grid.voxel_mm3 / 1000)
    listed = [lesion for lesion in lesions if lesion.volume_cm3 >= smallest]
    rows = [
        [
            " ".join(filter(None, (lesion.side, in_clinical_words(lesion.position)))).capitalize() or "–",
            f"{lesion.volume_cm3:.1f}",
            f"{lesion.mean_hu:z.0f}",
            str(image_number(case, lesion.lps_mm)),
        ]
        for lesion in listed[:_LESIONS_SHOWN]
    ]
    yield paragraph(f"Largest lesions, of {len(listed)}" if len(listed) > len(rows) else "Lesions", HEADING)
    if rows:
        yield table(("Side and position", "cm³", "HU", "Image"), rows, (6.3, 1.15, 1.05, 1.25), HALF)
    if len(listed) < len(lesions):
        yield Spacer(0, 3)
        yield paragraph(f"Specks under {smallest:.2g} cm³ are in the totals, but not listed.", NOTE)


def _origin(labels: Labels) -> str:
    if not (source := labels.source):
        return "The outlines come from outside COVIDSeg."
    edited = "not edited" if labels.is_untouched_draft() else "edited"
    return f"Outlined by the model {source.model_name} ({source.model_hash[:12]}), {edited}."


def _sign_off(case: Reportable) -> Iterator[Flowable]:
    yield paragraph("Sign-off", HEADING)
    yield paragraph(_origin(case.labels), NOTE)
    if rows := _signature_rows(case.review):
        yield table(("Step", "Time", "Lesion (cm³)"), rows, (4, 1.6, 1), words=2)
    yield signature_line()


def _signature_rows(review: Review) -> list[list[str]]:
    edits = [step for step in review.steps if step.note][-1:]
    return [
        [
            step.note.capitalize() or f"{step.state.capitalize()} by {step.who}",
            f"{datetime.fromisoformat(step.when).astimezone(UTC):%Y-%m-%d %H:%M} UTC",
            f"{step.lesion_cm3:.1f}",
        ]
        for step in review.steps
        if step in (*review.signatures, *edits)
    ]


def _pictures(case: Reportable) -> Iterator[Flowable]:
    views = Views(case.scan.volume, case.labels)
    levels = {str(number): index for number, index in enumerate(views.key_planes(AXIAL, _KEY_SLICES), 1)}
    yield paragraph("Key slices", HEADING)
    yield legend({kind.title: kind.colour for kind in views.kinds})
    slices = []
    for name, index in levels.items():
        middle = views.scan.grid.to_lps((index, *np.divide(views.scan.grid.shape[1:], 2))).tolist()
        caption = f"Key slice {name}: image {image_number(case, middle)}"
        slices.append(figure(views.picture(AXIAL, index), caption, HALF, _PICTURE_HEIGHT))
    for pair in itertools.batched([*slices, *[[]] * (len(slices) % 2)], 2):
        yield side_by_side(*pair)
    caption = "Coronal view. Dashed lines mark the key slices."
    overview = [paragraph("Overview", HEADING), *figure(views.coronal_overview(levels), caption, HALF, _PICTURE_HEIGHT)]
    yield side_by_side(overview, list(_density(views)) if case.measurements.lung_cm3 else [], space=10)


def _density(views: Views) -> Iterator[Flowable]:
    yield paragraph("Lung density", HEADING)
    yield density_histogram(views, HALF, _PICTURE_HEIGHT - 6 * mm)
    yield legend({"Clear lung": CLEAR_LUNG} | {kind.title: kind.colour for kind in views.kinds_in(Layer.LESION)})
    yield paragraph("Percent of the lungs in each band of 25 HU", NOTE)
