"""The product's segments: their names, colours and codes, and how to know them in other people's files."""

import re
from collections.abc import Mapping
from enum import Enum, StrEnum
from typing import NamedTuple

from ..support.errors import COVIDSegError

KIND_TAG = "COVIDSeg.Kind"
SOURCE_TAG = "COVIDSeg.Source"
IGNORE = "ignore"


class Layer(StrEnum):
    """Segments of one layer never overlap."""

    LESION = "lesion"
    LUNGS = "lungs"


class Code(NamedTuple):
    scheme: str
    value: str
    meaning: str


ALTERED_STRUCTURE = Code("SCT", "49755003", "Morphologically Altered Structure")
ANATOMICAL_STRUCTURE = Code("SCT", "123037004", "Anatomical Structure")
LUNG_CODE = Code("SCT", "39607008", "Lung")


_LEFT, _RIGHT = Code("SCT", "7771000", "Left"), Code("SCT", "24028007", "Right")


class Kind(Enum):
    """Where a file's segments of one layer overlap, the later one here has the voxel."""

    LESION = "Lesion", Layer.LESION, 3, (1.0, 0.5, 0.1), Code("SCT", "52988006", "Lesion")
    GROUND_GLASS = "Ground-glass", Layer.LESION, 1, (1.0, 0.8, 0.1), Code("DCM", "112120", "Ground glass opacity")
    CONSOLIDATION = "Consolidation", Layer.LESION, 2, (0.9, 0.2, 0.15), Code("SCT", "95436008", "Lung consolidation")
    LUNGS = "Lungs", Layer.LUNGS, 3, (0.3, 0.7, 0.8), LUNG_CODE
    LEFT_LUNG = "Left lung", Layer.LUNGS, 1, (0.3, 0.6, 1.0), LUNG_CODE, _LEFT
    RIGHT_LUNG = "Right lung", Layer.LUNGS, 2, (0.3, 0.8, 0.5), LUNG_CODE, _RIGHT

    def __init__(
        self,
        title: str,
        layer: Layer,
        label: int,
        colour: tuple[float, float, float],
        code: Code,
        modifier: Code | None = None,
    ) -> None:
        """`label` is the value that its voxels have in their layer."""
        self.title, self.layer, self.label = title, layer, label
        self.colour, self.code = colour, code
        self.modifier: Code | None = modifier
        self.key = title.lower().replace(" ", "-")

    @property
    def category(self) -> Code:
        return ALTERED_STRUCTURE if self.layer == Layer.LESION else ANATOMICAL_STRUCTURE

    @property
    def terminology(self) -> str:
        """Slicer's seven fields: list, category, type, modifier, region list, region, region modifier."""
        codes = (self.category, self.code, self.modifier, LUNG_CODE if self.layer == Layer.LESION else None)
        category, kind, modifier, region = ("^".join(code or ("", "", "")) for code in codes)
        return (
            f"Segmentation category and type - DICOM master list~{category}~{kind}~{modifier}"
            f"~Anatomic codes - DICOM master list~{region}~^^"
        )


_BY_KEY = {kind.key: kind for kind in Kind}

_LUNG_PART = r"(lung|(lung)?(upper|middle|lower)lobe)"
_NAMES: dict[str, Kind | None] = {
    r"ggo?s?|groundglass(opacity|opacities)?": Kind.GROUND_GLASS,
    r"consolidations?": Kind.CONSOLIDATION,
    r"(covid|lung)?(lesions?|infections?|pneumonia|opacity|opacities)|covid": Kind.LESION,
    rf"(left|l){_LUNG_PART}|{_LUNG_PART}(left|l)": Kind.LEFT_LUNG,
    rf"(right|r){_LUNG_PART}|{_LUNG_PART}(right|r)": Kind.RIGHT_LUNG,
    r"(both)?lungs?": Kind.LUNGS,
    r"other.*|background|(pleural)?effusion|trachea|airways?|vessels?|heart|ribs?|spine|bones?|liver|body|skin": None,
}


def kind_of(name: str, tag: str = "", answers: Mapping[str, str] | None = None) -> Kind | None:
    """What a segment is, by the user's answer, else its tag, else its name; None if it is known to be neither.

    Raises UnknownSegmentError rather than guess.
    """
    key = (answers or {}).get(name, tag)
    if key == IGNORE:
        return None
    if key in _BY_KEY:
        return _BY_KEY[key]
    letters = re.sub(r"[\W\d_]", "", name.lower())
    for pattern, kind in _NAMES.items():
        if not key and re.fullmatch(pattern, letters):
            return kind
    raise UnknownSegmentError(
        f"What is the segment {name!r}? Rename it, or answer with --segment '{name}=KIND', "
        f"where KIND is one of {', '.join(_BY_KEY)}, {IGNORE}."
    )


class UnknownSegmentError(COVIDSegError):
    """A segment might be a lesion or not, so counting it and leaving it out could both be wrong."""
