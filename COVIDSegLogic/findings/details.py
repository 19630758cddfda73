"""All the findings that go beyond measurements.json."""

from dataclasses import dataclass

from ..imaging.boxes import Array
from ..imaging.volume import Volume
from ..masks.labels import Labels
from ..support.records import Record
from .chest import Chest
from .lesions import Lesion, list_lesions
from .lobes import Involvement
from .measurements import Measurements
from .regions import ZONES, divisions

LESION_COLUMNS = ("cm³", "Mean HU", "Side", "Position")
REGION_COLUMNS = ("Region", "Lesion (cm³)", "Involvement (%)")


@dataclass(frozen=True, eq=False, kw_only=True)
class Details(Record):
    lesions: list[Lesion]
    regions: dict[str, Involvement]


@dataclass(frozen=True, eq=False, kw_only=True)
class DetailedMeasurements(Details, Measurements):
    """What `measure` returns when it is asked for details."""


def find_details(scan: Volume, labels: Labels, partial: bool, voxel_mm3: Array | float | None = None) -> Details:
    """Lungs that are cut off get no zones."""
    chest = Chest(scan, labels, voxel_mm3)
    divided = divisions(chest, partial)
    regions: dict[str, Involvement] = {}
    for names, cm3 in zip(divided.ways, divided.by_name(chest.cm3_by_code(divided.codes, divided.count)), strict=True):
        for name in reversed(names) if names == ZONES else names:
            clear, diseased = cm3[name].tolist()
            regions[name] = Involvement.of(diseased, clear + diseased)
    return Details(lesions=list_lesions(chest, divided), regions=regions)


def lesion_rows(details: Details) -> list[list[str]]:
    return [
        [f"{row.volume_cm3:.2f}", f"{row.mean_hu:.0f}", row.side or "–", row.position or "–"] for row in details.lesions
    ]


def all_regions(details: Details, measurements: Measurements) -> dict[str, Involvement]:
    return details.regions | {f"{name} lobe": lobe for name, lobe in (measurements.lobes or {}).items()}


def region_rows(details: Details, measurements: Measurements) -> list[list[str]]:
    return [
        [
            name.capitalize(),
            f"{row.lesion_cm3:.1f}",
            "–" if (share := row.involvement_percent) is None else f"{share:.1f}",
        ]
        for name, row in all_regions(details, measurements).items()
    ]
