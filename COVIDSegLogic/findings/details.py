"""All the findings that go beyond measurements.json."""

import dataclasses
from dataclasses import dataclass

from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..masks.labels import Labels
from ..support.records import Record
from .chest import Chest, Involvement
from .lesions import Lesion, list_lesions
from .lobes import LOBES, lobe_of_each_voxel, lobe_points
from .measurements import Measurements
from .regions import ZONES, divisions

LESION_COLUMNS = ("cm³", "Mean HU", "Side", "Position")
REGION_COLUMNS = ("Region", "Lesion (cm³)", "Involvement (%)")


@dataclass(frozen=True, eq=False, kw_only=True)
class Details(Record):
    lesions: list[Lesion]
    regions: dict[str, Involvement]
    lobes: dict[str, Involvement] | None = None
    severity_score: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class DetailedMeasurements(Details, Measurements):
    """What `measure` returns when it is asked for details."""


def find_details(
    scan: Volume, labels: Labels, partial: bool, lobes: Array | None = None, voxel_mm3: Array | float | None = None
) -> Details:
    """`lobes` lies on the scan's grid. Lungs that are cut off get no zones and no score."""
    chest = Chest(scan, labels, voxel_mm3)
    ways = divisions(chest, partial)
    regions: dict[str, Involvement] = {}
    for names, parts in ways.items():
        by_name = chest.involvement(parts, names)
        regions |= {name: by_name[name] for name in (reversed(names) if names == ZONES else names)}
    details = Details(lesions=list_lesions(chest, ways), regions=regions)
    if lobes is None:
        return details
    by_lobe = chest.involvement(lobe_of_each_voxel(chest, Volume(lobes, labels.grid)), LOBES)
    shares = [lobe.involvement_percent for lobe in by_lobe.values()]
    points = [lobe_points(share) for share in shares if share is not None]
    score = sum(points) if len(points) == len(LOBES) and not partial else None
    return dataclasses.replace(details, lobes=by_lobe, severity_score=score)


def lesion_rows(details: Details) -> list[list[str]]:
    return [
        [f"{row.volume_cm3:.2f}", f"{row.mean_hu:.0f}", row.side or "–", row.position or "–"] for row in details.lesions
    ]


def all_regions(details: Details) -> dict[str, Involvement]:
    return dict(
        details.regions | {f"{name} lobe": measurements for name, measurements in (details.lobes or {}).items()}
    )


def region_rows(details: Details) -> list[list[str]]:
    return [
        [
            name.capitalize(),
            f"{row.lesion_cm3:.1f}",
            "–" if (share := row.involvement_percent) is None else f"{share:.1f}",
        ]
        for name, row in all_regions(details).items()
    ]


def severity_in_words(details: Details) -> str:
    if details.severity_score is not None:
        return f"CT severity score: {details.severity_score} of 25."
    return "No severity score: it needs all five lobes, whole." if details.lobes else ""
