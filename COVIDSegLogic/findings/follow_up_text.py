"""A follow-up in words and rows, for the terminal, the panel and the PDF."""

from .follow_up import REPEATABLE_CM3, REPEATABLE_PERCENT, Change, FollowUp
from .measurements import MEASUREMENT_NAMES

CHANGE_COLUMNS = ("", "Before", "After", "Change", "In %")
COURSE_COLUMNS = ("Scan", "Date", "Day", "Lesion (cm³)", "Involvement (%)", "Score")


def _signed(value: float, decimals: int) -> str:
    return f"{value:+.{decimals}f}" if round(value, decimals) else f"{0:.{decimals}f}"


def _shown(value: float | None, decimals: int) -> str:
    return "–" if value is None else f"{value:.{decimals}f}"


def _rows(changes: dict[str, Change], decimals: int = 1) -> list[list[str]]:
    def relative(name: str, change: Change) -> str:
        # A percent of a percent, of a score or of next to nothing would mislead.
        is_telling = "cm³" in name and change.percent is not None and round(change.before or 0, decimals)
        return f"{_signed(change.percent or 0, 0)}%" if is_telling else "–"

    return [
        [
            name,
            _shown(one.before, decimals),
            _shown(one.after, decimals),
            _signed(one.change, decimals),
            relative(name, one),
        ]
        for name, one in changes.items()
        if one.change is not None
    ]


def change_rows(follow_up: FollowUp) -> list[list[str]]:
    def of_part(prefix: str, part: dict[str, Change]) -> list[list[str]]:
        return _rows({prefix + name: part[key] for key, name in MEASUREMENT_NAMES.items()})

    lobes = sorted((follow_up.lobes or {}).items(), key=lambda pair: pair[0].startswith("left"))
    return [
        *of_part("", follow_up),
        *_rows({"Severity score": follow_up.severity_score}, decimals=0),
        *of_part("Right: ", follow_up.right),
        *of_part("Left: ", follow_up.left),
        *_rows({f"{name.capitalize()} lobe: Lesion (cm³)": lobe.lesion_cm3 for name, lobe in lobes}),
    ]


def course_rows(follow_up: FollowUp) -> list[list[str]]:
    return [
        [
            str(number),
            point.date or "–",
            _shown(point.day, 0),
            _shown(point.lesion_cm3, 1),
            _shown(point.involvement_percent, 1),
            _shown(point.severity_score, 0),
        ]
        for number, point in enumerate(follow_up.course, 1)
    ]


def change_in_words(follow_up: FollowUp) -> list[str]:
    lesion, score = follow_up.lesion_cm3, follow_up.severity_score
    lines = []
    if (days := follow_up.interval_days) is not None:
        before, after = follow_up.course[-2:]
        lines.append(f"From {before.date} to {after.date}: {days} day{'s' * (abs(days) != 1)}.")
    span = f"from {lesion.before:.1f} to {lesion.after:.1f} cm³"
    if follow_up.within_repeatability:
        lines.append(
            f"The lesion volume went {span}. That is within the measurement's own repeatability of "
            f"{REPEATABLE_PERCENT}% or {REPEATABLE_CM3} cm³, so the total may not truly have changed."
        )
    else:
        *_, in_percent = _rows({"cm³": lesion})[0]
        direction = "increased" if (lesion.change or 0) > 0 else "decreased"
        lines.append(f"The lesion volume {direction} {span}{f' ({in_percent})' * (in_percent != '–')}.")
    if score.change is not None:
        course = f"went from {score.before} to {score.after}" if score.change else f"stayed at {score.after}"
        lines.append(f"The CT severity score {course} of 25.")
    if turnover := follow_up.turnover:
        lines.append(
            f"After registration, {turnover.new_cm3:.1f} cm³ is new, {turnover.persisting_cm3:.1f} cm³ persists and "
            f"{turnover.resolved_cm3:.1f} cm³ has resolved."
        )
    return lines
