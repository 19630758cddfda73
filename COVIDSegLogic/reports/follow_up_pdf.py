"""The report of a follow-up: the change in words and figures, the course, and matched slices."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from reportlab.lib.units import mm
from reportlab.platypus import Flowable, PageBreak

from ..findings.follow_up import FollowUp
from ..findings.follow_up_text import CHANGE_COLUMNS, COURSE_COLUMNS, change_in_words, change_rows, course_rows
from ..findings.matching import STEP_MM, Match
from ..masks.kinds import Kind
from .charts import curves
from .identification import running_title
from .impression import ANY_CAUSE
from .pages import (
    ALERT,
    HEADING,
    NOTE,
    WARNING,
    WIDTH,
    as_pdf,
    entry_table,
    figure,
    legend,
    paragraph,
    side_by_side,
    signature_line,
    table,
)
from .pictures import Outline, key_planes, slice_picture

# Told apart with any colour vision.
_COLOURS = {"New": (0.9, 0.2, 0.15), "Persisting": (1.0, 0.8, 0.1), "Resolved": (0.15, 0.55, 1.0)}
_CURVES = {
    "lesion_cm3": ("All lesions", (0.09, 0.16, 0.24)),
    "ground_glass_cm3": (Kind.GROUND_GLASS.title, Kind.GROUND_GLASS.colour),
    "consolidation_cm3": (Kind.CONSOLIDATION.title, Kind.CONSOLIDATION.colour),
}
_MATCHED_SLICES = 4
_GAP = 2 * mm


def follow_up_pdf(
    follow_up: FollowUp,
    entries: Mapping[str, str],
    scans: Sequence[Sequence[str]],
    match: Match | None,
    *,
    approved: bool,
) -> bytes:
    """`scans` has each one's name, code and sign-off state."""
    status = "From approved outlines" if approved else "Preliminary: not all outlines are approved"
    rows = [[*course[:2], *scan, *course[2:]] for course, scan in zip(course_rows(follow_up), scans, strict=True)]
    header = (*COURSE_COLUMNS[:2], "Result", "Scan code", "Review", *COURSE_COLUMNS[2:])
    story = [
        entry_table(entries),
        *([] if approved else [paragraph(f"{status}.", ALERT)]),
        paragraph("Impression", HEADING),
        paragraph(" ".join(change_in_words(follow_up))),
        *(paragraph(line, WARNING) for line in follow_up.cautions),
        paragraph(ANY_CAUSE, NOTE),
        paragraph("Scans", HEADING),
        table(header, rows, (0.8, 1.6, 3, 2, 1.4, 0.7, 1.8, 2.2, 0.9), words=5),
        paragraph(f"Change from scan {len(scans) - 1} to scan {len(scans)}", HEADING),
        table(CHANGE_COLUMNS, change_rows(follow_up), (3, 1, 1, 1, 1)),
        signature_line(),
    ]
    pictures = [*(_course(follow_up) if len(scans) > 2 else ()), *(_matched_slices(match) if match else ())]
    story += [PageBreak(), *pictures] if pictures else []
    return as_pdf("Chest CT: follow-up of lung opacities", running_title(entries), status, story)


def _course(follow_up: FollowUp) -> Iterator[Flowable]:
    days = [point.day for point in follow_up.course if point.day is not None]
    is_dated = len(set(days)) > 1
    times = days if is_dated else range(1, len(follow_up.course) + 1)
    known = {key: curve for key, curve in _CURVES.items() if all(point[key] is not None for point in follow_up.course)}
    values = {colour: [point[key] for point in follow_up.course] for key, (_, colour) in known.items()}
    yield paragraph(f"Course: lesion in cm³, by {'day since the first scan' if is_dated else 'scan'}", HEADING)
    yield legend(dict(known.values()))
    yield curves(times, values, WIDTH, 38 * mm)


def _matched_slices(match: Match) -> Iterator[Flowable]:
    yield paragraph("Matched slices", HEADING)
    yield legend(_COLOURS)
    lungs = match.lung_planes
    # A change weighs more than what stayed.
    changed, either = match.lesion_before ^ match.lesion_after, match.lesion_before | match.lesion_after
    area = np.count_nonzero(changed[lungs], axis=(1, 2)) + np.count_nonzero(either[lungs], axis=(1, 2))
    for number, index in enumerate(lungs.start + np.array(key_planes(area, _MATCHED_SLICES)), 1):
        old, new = match.lesion_before[index], match.lesion_after[index]
        masks = zip((new & ~old, new & old, old & ~new), _COLOURS.values(), strict=True)
        before, after = match.planes(int(index))
        shown = {
            f"{number}: before, registered": (before, [Outline(old, Kind.LESION.colour, 1)]),
            f"{number}: after": (after, [Outline(new, Kind.LESION.colour, 1)]),
            f"{number}: change": (after, [Outline(mask, colour, 1, 0.55) for mask, colour in masks]),
        }
        columns = (
            figure(slice_picture(hu, np.full(2, STEP_MM), outlines, 500), caption, (WIDTH - 2 * _GAP) / 3, 43 * mm)
            for caption, (hu, outlines) in shown.items()
        )
        yield side_by_side(*columns, gap=_GAP, space=3)
    yield paragraph(
        "The earlier scan is deformed to fit the later, and both are at reduced resolution. A rim of a few millimetres "
        "round a lesion may be an error of registration."
        + (" A result holds no CT, so only the lungs' outlines were matched." * (not match.has_both_scans)),
        NOTE,
    )
