"""The product's segments: their names, colours and codes, and how to know them in other people's files."""

import re
from enum import Enum, StrEnum
from typing import NamedTuple

from ..support.errors import COVIDSegError

KIND_TAG = "COVIDSeg.Kind"
SOURCE_TAG = "COVIDSeg.Source"
ESTIMATED_TAG = "COVIDSeg.Estimated"
IGNORE = "ignore"
NOT_DRAWN = "not-drawn"
"""Marks voxels that nobody has labelled, which stay out of losses and scores."""


class Layer(StrEnum):
    """Segments of one layer never overlap."""

    LESION = "lesion"
    LUNGS = "lungs"
    LOBES = "lobes"


DRAWN_LAYERS = (Layer.LESION, Layer.LUNGS)
"""The lobes only divide the lungs."""


class Code(NamedTuple):
    scheme: str
    value: str
    meaning: str


ALTERED_STRUCTURE = Code("SCT", "49755003", "Morphologically Altered Structure")
ANATOMICAL_STRUCTURE = Code("SCT", "123037004", "Anatomical Structure")
LUNG_CODE = Code("SCT", "39607008", "Lung")


_MASTER_LIST = "Segmentation category and type - DICOM master list"
_UPPER_LOBE = Code("SCT", "45653009", "Upper lobe of lung")
_MIDDLE_LOBE = Code("SCT", "72481006", "Middle lobe of right lung")
_LOWER_LOBE = Code("SCT", "90572001", "Lower lobe of lung")
_LEFT, _RIGHT = Code("SCT", "7771000", "Left"), Code("SCT", "24028007", "Right")


class Kind(Enum):
    """Where a file's segments of one layer overlap, the later one here has the voxel."""

    LESION = "Lesion", Layer.LESION, 3, (1.0, 0.5, 0.1), Code("SCT", "52988006", "Lesion")
    GROUND_GLASS = "Ground-glass", Layer.LESION, 1, (1.0, 0.8, 0.1), Code("DCM", "112120", "Ground glass opacity")
    CONSOLIDATION = "Consolidation", Layer.LESION, 2, (0.9, 0.2, 0.15), Code("SCT", "95436008", "Lung consolidation")
    LUNGS = "Lungs", Layer.LUNGS, 3, (0.3, 0.7, 0.8), LUNG_CODE
    LEFT_LUNG = "Left lung", Layer.LUNGS, 1, (0.3, 0.6, 1.0), LUNG_CODE, _LEFT
    RIGHT_LUNG = "Right lung", Layer.LUNGS, 2, (0.3, 0.8, 0.5), LUNG_CODE, _RIGHT
    LEFT_UPPER_LOBE = "Left upper lobe", Layer.LOBES, 1, (0.45, 0.75, 1.0), _UPPER_LOBE, _LEFT
    LEFT_LOWER_LOBE = "Left lower lobe", Layer.LOBES, 2, (0.6, 0.45, 0.95), _LOWER_LOBE, _LEFT
    RIGHT_UPPER_LOBE = "Right upper lobe", Layer.LOBES, 3, (0.55, 0.9, 0.55), _UPPER_LOBE, _RIGHT
    RIGHT_MIDDLE_LOBE = "Right middle lobe", Layer.LOBES, 4, (0.95, 0.55, 0.8), _MIDDLE_LOBE
    RIGHT_LOWER_LOBE = "Right lower lobe", Layer.LOBES, 5, (0.1, 0.65, 0.65), _LOWER_LOBE, _RIGHT

    def __init__(
        self,
        title: str,
        layer: Layer,
        label: int,
        colour: tuple[float, float, float],
        code: Code,
        side: Code | None = None,
    ) -> None:
        """`label` is the value that its voxels have in their layer."""
        self.title, self.layer, self.label = title, layer, label
        self.colour, self.code = colour, code
        self.side = side
        self.key = title.lower().replace(" ", "-")

    @property
    def category(self) -> Code:
        return ALTERED_STRUCTURE if self.layer == Layer.LESION else ANATOMICAL_STRUCTURE

    @property
    def terminology(self) -> str:
        """Slicer's seven fields: list, category, type, modifier, region list, region, region modifier."""
        codes = (self.category, self.code, self.side, LUNG_CODE if self.layer == Layer.LESION else None)
        category, kind, modifier, region = ("^".join(code or ("", "", "")) for code in codes)
        # Slicer's lists have none of the lesions' codes, so the module brings one that has.
        listing = "COVIDSeg lesions" if self.layer == Layer.LESION else _MASTER_LIST
        return f"{listing}~{category}~{kind}~{modifier}~Anatomic codes - DICOM master list~{region}~^^"


_BY_KEY = {kind.key: kind for kind in Kind}

LOBES = tuple(kind for kind in Kind if kind.layer == Layer.LOBES)
_NAMES: dict[str, Kind | None] = {
    r"ggo?s?|groundglass(opacity|opacities)?": Kind.GROUND_GLASS,
    r"consolidations?": Kind.CONSOLIDATION,
    r"(covid|lung)?(lesions?|infections?|pneumonia|opacity|opacities)|covid": Kind.LESION,
    r"(left|l)lung|lung(left|l)": Kind.LEFT_LUNG,
    r"(right|r)lung|lung(right|r)": Kind.RIGHT_LUNG,
    r"(both)?lungs?": Kind.LUNGS,
    r"other.*|background|(pleural)?effusion|trachea|airways?|vessels?|heart|ribs?|spine|bones?|liver|body|skin": None,
}


def lobe_named(name: str) -> Kind | None:
    """Takes names such as "lung_upper_lobe_left", "superior lobe of left lung", "L upper lobe" and "LUL"."""
    letters = re.sub(r"lung|lobe|of|the|[\W\d_]", "", name.lower())
    letters = letters.replace("superior", "upper").replace("inferior", "lower")
    for lobe in LOBES:
        side, level, _ = lobe.key.split("-")
        spelled_out = "lobe" in name.lower() and re.fullmatch(
            rf"({side}|{side[0]}){level}|{level}({side}|{side[0]})", letters
        )
        if spelled_out or letters == f"{side[0]}{level[0]}l":
            return lobe
    return None


def kind_of(name: str, key: str = "") -> Kind | None:
    """What a segment is, by `key` (the user's answer or its tag), else by its name; None if it is known to be neither.

    Raises UnknownSegmentError rather than guess.
    """
    if key == IGNORE:
        return None
    if key in _BY_KEY:
        return _BY_KEY[key]
    if not key and (lobe := lobe_named(name)):
        return lobe
    letters = re.sub(r"[\W\d_]", "", name.lower())
    for pattern, kind in _NAMES.items():
        if not key and re.fullmatch(pattern, letters):
            return kind
    raise UnknownSegmentError(question_about(name))


def question_about(name: str, amount: str = "") -> str:
    keys = [kind.key for kind in Kind if kind.layer != Layer.LOBES]
    return (
        f"What is the segment {name!r}{amount}? Rename it, or answer with --segment '{name}=KIND', "
        f"where KIND is one of {', '.join(keys)}, {IGNORE}, {NOT_DRAWN}."
    )


class UnknownSegmentError(COVIDSegError):
    """A segment might be a lesion or not, so counting it and leaving it out could both be wrong."""
