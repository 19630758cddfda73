"""The parts that the PDFs are laid out from. All text passes through `paragraph`, so that none is taken for markup."""

import io
import re
from collections.abc import Mapping, Sequence
from datetime import datetime
from html import escape
from typing import Any

from PIL import Image as Pictures
from reportlab import rl_config
from reportlab.lib.colors import Color, HexColor
from reportlab.lib.enums import TA_RIGHT
from reportlab.lib.pagesizes import A4
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.cidfonts import UnicodeCIDFont
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.platypus import BaseDocTemplate, Flowable, Frame, Image, PageTemplate, Paragraph, Table

from .. import __version__
from .fonts import font_file
from .pictures import Colour, as_jpeg

FONT, _BOLD_FONT = "DejaVuSans", "DejaVuSans-Bold"
INK, GREY, RULE, _RED = map(HexColor, ("#16283c", "#5b6673", "#c9cfd6", "#b3261e"))
_MARGIN, _GAP = 16 * mm, 6 * mm
WIDTH = A4[0] - 2 * _MARGIN
HALF = (WIDTH - _GAP) / 2
_MOST_IN_A_CELL = 200
# Chinese, Japanese and Korean, in the standard fonts that PDF viewers supply.
_CJK_FONTS = {
    "STSong-Light": "[\u3000-\u303f\u3400-\u9fff\uf900-\ufaff]+",
    "HeiseiKakuGo-W5": "[\u3040-\u30ff\uff00-\uffef]+",
    "HYGothic-Medium": "[\u3130-\u318f\uac00-\ud7af]+",
}

# ASCII85 is coded in Python, and would take longer than all the rest.
rl_config.useA85 = False
for _font in (TTFont(FONT, font_file(bold=False)), TTFont(_BOLD_FONT, font_file(bold=True))):
    pdfmetrics.registerFont(_font)
for _name in _CJK_FONTS:
    pdfmetrics.registerFont(UnicodeCIDFont(_name))

BODY = ParagraphStyle("body", fontName=FONT, fontSize=9.5, leading=13, textColor=INK, spaceAfter=2)
TITLE = BODY.clone("title", fontName=_BOLD_FONT, fontSize=16, leading=20, spaceAfter=4)
HEADING = BODY.clone("heading", fontName=_BOLD_FONT, fontSize=10.5, spaceBefore=9, spaceAfter=3, keepWithNext=True)
STRONG = BODY.clone("strong", fontName=_BOLD_FONT)
WARNING = BODY.clone("warning", textColor=_RED)
ALERT = WARNING.clone("alert", fontName=_BOLD_FONT)
NOTE = BODY.clone("note", fontSize=7.5, leading=10, textColor=GREY)
CELL = BODY.clone("cell", fontSize=8, leading=10.5, spaceAfter=0)
_LABEL = CELL.clone("label", textColor=GREY)
_TIGHT = [("VALIGN", (0, 0), (-1, -1), "TOP"), *((f"{side}PADDING", (0, 0), (-1, -1), 0) for side in ("LEFT", "RIGHT"))]


def paragraph(text: str, style: Any = BODY) -> Flowable:
    # Control characters, and the surrogates that stand for a file name's undecodable bytes, have no glyph.
    lines = (re.sub(r"[\x00-\x1f\x7f\ud800-\udfff]", " ", line) for line in text.splitlines())
    markup = "<br/>".join(escape(line, quote=False) for line in lines)
    for font, letters in _CJK_FONTS.items():
        markup = re.sub(letters, rf'<font name="{font}">\g<0></font>', markup)
    return Paragraph(markup, style)


def _cell(text: str, style: Any, most: int = _MOST_IN_A_CELL) -> Flowable:
    """A row cannot be split between pages, so its text has a limit."""
    text = " ".join(text.split())
    return paragraph(text if len(text) <= most else f"{text[: most - 1]}…", style)


def table(
    header: Sequence[str], rows: Sequence[Sequence[str]], shares: Sequence[float], width: float = WIDTH, words: int = 1
) -> Flowable:
    """`shares` are the columns' relative widths. The first `words` columns hold words, and the others numbers."""

    def cells(row: Sequence[str], style: Any) -> list[Flowable]:
        right = style.clone("right", alignment=TA_RIGHT)
        return [_cell(text, style if column < words else right) for column, text in enumerate(row)]

    lines = [("LINEBELOW", (0, 0), (-1, 0), 0.6, GREY), ("LINEBELOW", (0, 1), (-1, -1), 0.25, RULE)]
    body = [cells(header, _LABEL), *(cells(row, CELL) for row in rows)]
    widths = [width * share / sum(shares) for share in shares]
    return Table(body, widths, style=[*_TIGHT, *_padded(1.5), *lines], repeatRows=1, hAlign="LEFT")


def entry_table(entries: Mapping[str, str]) -> Flowable:
    """Names and values in two columns, between rules."""
    strong = CELL.clone("strong", fontName=_BOLD_FONT)
    pairs = [
        [_cell(name, _LABEL), _cell(value or "–", CELL if number else strong)]
        for number, (name, value) in enumerate(entries.items())
    ]
    pairs += [["", ""]] * (len(pairs) % 2)
    half = len(pairs) // 2
    rows = [[*left, "", *right] for left, right in zip(pairs[:half], pairs[half:], strict=True)]
    rules = [("LINEABOVE", (0, 0), (-1, 0), 0.6, GREY), ("LINEBELOW", (0, -1), (-1, -1), 0.6, GREY)]
    widths = [23 * mm, HALF - 23 * mm]
    return Table(rows, [*widths, _GAP, *widths], style=[*_TIGHT, *_padded(1.5), *rules], spaceAfter=4)


def side_by_side(*columns: Sequence[Flowable], gap: float = _GAP, space: float = 6) -> Flowable:
    """Equal columns, with `space` above them."""
    width = (WIDTH - gap * (len(columns) - 1)) / len(columns)
    cells = [cell for column in columns for cell in (list(column), "")][:-1]
    return Table([cells], ([width, gap] * len(columns))[:-1], style=[*_TIGHT, *_padded(0)], spaceBefore=space)


def _padded(points: float) -> list[Any]:
    return [(f"{side}PADDING", (0, 0), (-1, -1), points) for side in ("TOP", "BOTTOM")]


def figure(picture: Pictures.Image, caption: str, width: float, most_height: float) -> list[Flowable]:
    scale = min(width / picture.width, most_height / picture.height)
    image = Image(io.BytesIO(as_jpeg(picture)), picture.width * scale, picture.height * scale, hAlign="LEFT")
    return [image, _cell(caption, NOTE.clone("caption", spaceBefore=2))]


def legend(colours: Mapping[str, Colour]) -> Flowable:
    keys = (f'<font color="{Color(*colour).hexval()}">■</font> {escape(name)}' for name, colour in colours.items())
    return Paragraph(" &nbsp; ".join(keys), CELL)


def signature_line() -> Flowable:
    return paragraph(f"Signature and date {'_' * 50}", NOTE.clone("signature", spaceBefore=9 * mm))


def as_pdf(title: str, running_title: str, status: str, story: Sequence[Flowable]) -> bytes:
    """Each page says whose it is and how far it is signed, in case the pages are parted."""
    made = f"COVIDSeg {__version__}, {datetime.now().astimezone():%Y-%m-%d}"

    def draw_margins(canvas: Any, document: Any) -> None:
        right = NOTE.clone("right", alignment=TA_RIGHT)
        for height, share, left_text, right_text in (
            (A4[1] - 12 * mm, 0.65, running_title, status),
            (9 * mm, 0.5, "For research use. Not a medical device.", f"{made}, page {document.page}"),
        ):
            cells = [_cell(left_text, NOTE, 80), _cell(right_text, right)]
            line = Table([cells], [share * WIDTH, (1 - share) * WIDTH], style=[*_TIGHT, *_padded(0)])
            line.wrapOn(canvas, WIDTH, _MARGIN)
            line.drawOn(canvas, _MARGIN, height)

    frame = Frame(_MARGIN, _MARGIN, WIDTH, A4[1] - 2 * _MARGIN, 0, 0, 0, 0)
    template = PageTemplate(frames=[frame], onPage=draw_margins)
    about = {"title": title, "author": "", "subject": "", "creator": f"COVIDSeg {__version__}"}
    document = BaseDocTemplate(stream := io.BytesIO(), pagesize=A4, pageTemplates=[template], **about)
    document.build([paragraph(title, TITLE), *story])
    return stream.getvalue()
