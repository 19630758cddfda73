"""The figures in a radiologist's words. It describes what was outlined, and never names a cause."""

import re

from ..findings.details import Details
from ..findings.lobes import Involvement
from ..findings.measurements import Measurements
from ..findings.regions import DEPTHS, HALVES, ZONES

ANY_CAUSE = "The model outlines opacities of any cause. It does not tell COVID-19 from other disease."
# Below this volume, neither a pattern nor a distribution means anything.
_TRACE_CM3 = 1
_MINOR_SHARE = 0.25
_NEGLIGIBLE_SHARE = 0.05
_PREDOMINANT_RATIO = 1.5
_CLINICAL = {
    "front": "anterior",
    "back": "posterior",
    "upper": "upper zone",
    "middle": "mid zone",
    "lower": "lower zone",
}
_CLINICAL |= {word.capitalize(): clinical.capitalize() for word, clinical in _CLINICAL.items()}


def in_clinical_words(text: str) -> str:
    """For the names of regions. The CSV files keep the plain ones, which programs read."""
    return re.sub(r"\w+", lambda word: _CLINICAL.get(word[0], word[0]), text)


def impression(measurements: Measurements, details: Details) -> list[str]:
    lungs = "the lungs shown" if measurements.partial else "the lungs"
    if not measurements.lesion_cm3:
        return [f"No opacity is outlined in {lungs}."]
    if measurements.lesion_cm3 < _TRACE_CM3:
        return [f"Only a trace of opacity, under {_TRACE_CM3} cm³, is outlined in {lungs}."]
    finding = " ".join(filter(None, (_laterality(measurements), _pattern(measurements))))
    if places := _predominant(details.regions):
        finding += f", with {' and '.join(filter(None, (', '.join(places[:-1]), places[-1])))} predominance"
    return [f"{finding[0].upper()}{finding[1:]}.", *_extent(measurements, lungs)]


def _laterality(measurements: Measurements) -> str:
    (less, _), (more, side) = sorted((measurements[side].lesion_cm3 or 0, side) for side in ("left", "right"))
    if not more:
        return ""
    if less < _TRACE_CM3:
        return f"{'mainly ' * (less > 0)}{side}-sided"
    return f"bilateral, mainly {side}-sided" if less < _MINOR_SHARE * (less + more) else "bilateral"


def _pattern(measurements: Measurements) -> str:
    classes = {"ground-glass opacity": measurements.ground_glass_cm3, "consolidation": measurements.consolidation_cm3}
    (less, minor), (more, major) = sorted(((cm3 or 0) / measurements.lesion_cm3, name) for name, cm3 in classes.items())
    if less + more < 1 - _MINOR_SHARE:
        return "pulmonary opacity"
    if less < _NEGLIGIBLE_SHARE:
        return major
    return f"{major} and some {minor}" if less < _MINOR_SHARE else f"{major} and {minor}"


def _predominant(regions: dict[str, Involvement]) -> list[str]:
    """By the share of each region that is involved, since the regions differ in size."""
    found = []
    for names in (DEPTHS, HALVES, ZONES):
        shares = sorted((regions[name].involvement_percent or 0, name) for name in names if name in regions)
        if shares and shares[-1][0] > _PREDOMINANT_RATIO * shares[-2][0]:
            found.append(in_clinical_words(shares[-1][1]))
    return found


def _extent(measurements: Measurements, lungs: str) -> list[str]:
    if (share := measurements.involvement_percent) is None:
        return []
    lobes = {name: lobe.involvement_percent for name, lobe in (measurements.lobes or {}).items() if lobe.lesion_cm3}
    extent = f"It involves {percent(share)} of {lungs}"
    if not lobes:
        return [f"{extent}."]
    worst = max(lobes, key=lambda name: lobes[name] or 0)
    if len(lobes) == 1:
        return [f"{extent}, in the {worst} lobe."]
    count = ("two", "three", "four", "all five")[len(lobes) - 2]
    return [f"{extent}, in {count} lobes.", f"The {worst} lobe is the most affected ({percent(lobes[worst] or 0)})."]


def percent(share: float) -> str:
    return "under 0.1%" if 0 < share < 0.05 else f"{share:.1f}%"
