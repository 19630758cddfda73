"""An experiment's per-case table, and its report as one HTML file."""

import base64
import io
from collections.abc import Iterator, Sequence
from html import escape
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from COVIDSegLogic.reports.tables import write_csv

from ..recipes.recipe import Recipe
from . import charts
from .design import Experiment
from .metrics import OVERLAP
from .results import Setting
from .summaries import PATIENT_FIGURES, SLICE_FIGURES, Outcome, compare_by_patient, median_iqr
from .task import Task

REPORT_FILE = "report.html"
_STYLE = (
    "body{font:14px sans-serif;max-width:1100px;margin:2em auto;color:#16283c}table{border-collapse:collapse}"
    "td,th{padding:3px 10px;border-bottom:1px solid #ccd;text-align:left}img{max-width:100%}"
    "figure{display:inline-block;margin:4px;width:250px}"
)


def write_report(
    folder: Path, design: Experiment, recipes: Sequence[Recipe], tasks: Sequence[Task], setting: Setting
) -> None:
    outcomes = [
        Outcome(run.name, run.published, [task.result() for task in tasks if task.run == run.name])
        for run in design.runs
    ]
    external = [
        Outcome(one.name, {}, one.folds, is_external=True)
        for one in outcomes
        if any(fold.external for fold in one.folds)
    ]
    _write_cases(folder / "cases.csv", outcomes + external)
    parts = [
        f"<h1>{escape(design.title)}</h1>",
        _text(design.note),
        *_setting(design, outcomes, setting),
        *_tables(design, outcomes),
    ]
    if external:
        parts += [
            "<h2>External test set</h2>",
            _text("Each patient's figures are pooled over the folds' models."),
            _patient_table(external),
        ]
    parts += [
        "<h2>Figures</h2>",
        *(_image(chart(outcomes)) for chart in (charts.loss_curves, charts.distributions, charts.dice_against_volume)),
    ]
    if len({recipe.options.get("uncertain_share") for recipe in recipes}) > 2:
        parts.append(
            _image(
                charts.sweep(outcomes, [(one.architecture, one.options.get("uncertain_share", 0)) for one in recipes])
            )
        )
    for name, heading in (
        ("overlay.png", "Truth in green, prediction in red"),
        ("links.png", "The least certain pixel (+) and its links"),
    ):
        if shown := [task for task in tasks if task.number <= 2 and (task.folder / name).exists()]:
            parts.append(f"<h3>{heading}</h3>")
            parts += [_captioned(task.folder / name, f"{task.run}, fold {task.number}") for task in shown]
    head = f"<!doctype html><meta charset=utf-8><title>{escape(design.title)}</title><style>{_STYLE}</style>"
    (folder / REPORT_FILE).write_text("\n".join([head, *parts]), encoding="utf-8")


def _write_cases(path: Path, outcomes: Sequence[Outcome]) -> None:
    rows = [
        case
        | {"run": outcome.name, "fold": fold.fold, "external": outcome.is_external}
        | {f"{key}_2d": float(np.median([row[key] for row in case.slices["lesion"]])) for key in OVERLAP}
        for outcome in outcomes
        for fold in outcome.folds
        for case in outcome.cases_of(fold)
    ]
    write_csv(path, ("run", "fold", "external", "case", "patient", "lesion_cm3", *PATIENT_FIGURES), rows)


def _setting(design: Experiment, outcomes: Sequence[Outcome], setting: Setting) -> Iterator[str]:
    if design.published_split:
        yield _text(
            "This published split divides slices, not patients, so its scores flatter. "
            "Use them only beside published figures."
        )
    # A recipe's data section names cases and patients.
    changes = {key: value for key, value in design.changes.items() if key != "data"}
    yield _text(f"Changes to the recipe {Path(design.recipe).name}: {changes or 'none'}. No lung mask is used.")
    yield _text(", ".join(f"{name} {version}" for name, version in setting.versions.items()))
    for outcome in outcomes:
        if outcome.failures:
            yield _text(f"{outcome.name} failed to converge in {outcome.failures} of {len(outcome.folds)} folds.")
    yield "<h2>Data</h2>"
    yield _table(["", "Median [IQR]"], [[name, median_iqr(values, 1)] for name, values in setting.data.items()])


def _tables(design: Experiment, outcomes: Sequence[Outcome]) -> Iterator[str]:
    yield "<h2>Cost</h2>"
    costs = {
        "parameters": "Parameters",
        "best_epoch": "Best epoch",
        "seconds": "Training (s)",
        "inference_seconds": "Testing (s)",
        "ram_gb": "RAM (GB)",
        "gpu_gb": "GPU (GB)",
    }
    rows = [
        [
            one.name,
            *(
                f"{np.median(values):,.{2 * (key != 'parameters')}f}" if (values := one.by_fold(key)) else "–"
                for key in costs
            ),
        ]
        for one in outcomes
    ]
    yield _table(["Median of the folds", *costs.values()], rows)
    yield "<h2>2D Dice over all test slices</h2>"
    yield _text("In percent, as median [IQR]. A slice with nothing to find and nothing found scores 100.")
    rows = [
        [
            one.name,
            _beside(median_iqr(one.by_slice("dice")), one, "slice_dice"),
            median_iqr(one.by_slice("dice", lesion_only=True)),
        ]
        for one in outcomes
    ]
    yield _table(["", "All slices", "Lesion slices"], rows)
    yield "<h2>By patient</h2>"
    yield _patient_table(outcomes)
    if design.comparisons:
        by_name, keys = {one.name: one for one in outcomes}, PATIENT_FIGURES[3:]
        tests = {
            pair: [compare_by_patient(by_name[pair[0]], by_name[pair[1]], key) for key in keys]
            for pair in design.comparisons
        }
        yield "<h2>Paired Wilcoxon tests</h2>"
        yield _table(
            ["Median gain of the second", *keys],
            [
                [
                    " vs. ".join(pair),
                    *(f"{100 * test.median_gain:+.2f} (p = {test.p_value:.3f})" if test else "–" for test in found),
                ]
                for pair, found in tests.items()
            ],
        )
    for kind in dict.fromkeys(kind for one in outcomes for case in one.cases for kind in case.slices):
        yield f"<h2>Means over lesion slices: {escape(kind)}</h2>"
        yield _text("In percent, but for the Hausdorff distance, which is in pixels and leaves out empty predictions.")
        yield _table(
            ["", *SLICE_FIGURES],
            [[one.name, *(_slice_mean(one, key, kind) for key in SLICE_FIGURES)] for one in outcomes],
        )


def _slice_mean(outcome: Outcome, key: str, kind: str) -> str:
    values = outcome.by_slice(key, kind, lesion_only=kind == "lesion")
    return _beside(
        f"{np.mean(values) * (1 if key == 'hausdorff_px' else 100):.2f}" if values else "–", outcome, f"{kind}_{key}"
    )


def _patient_table(outcomes: Sequence[Outcome]) -> str:
    rows = [
        [one.name, *(_beside(median_iqr(list(one.by_patient(key).values())), one, key) for key in PATIENT_FIGURES)]
        for one in outcomes
    ]
    return _table(["", *PATIENT_FIGURES], rows)


def _beside(ours: str, outcome: Outcome, key: str) -> str:
    return f"{ours} (published: {outcome.published[key]:.2f})" if key in outcome.published else ours


def _text(words: str) -> str:
    return f"<p>{escape(words)}</p>"


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = (
        f"<tr>{''.join(f'<{tag}>{escape(cell)}</{tag}>' for cell in cells)}</tr>"
        for tag, cells in [("th", header), *(("td", row) for row in rows)]
    )
    return f"<table>{''.join(lines)}</table>"


def _image(figure: Figure) -> str:
    figure.savefig(stream := io.BytesIO(), format="png", dpi=90)
    return f"<p>{_png(stream.getvalue())}</p>"


def _captioned(path: Path, caption: str) -> str:
    return f"<figure>{_png(path.read_bytes())}<figcaption>{escape(caption)}</figcaption></figure>"


def _png(contents: bytes) -> str:
    return f'<img alt="" src="data:image/png;base64,{base64.b64encode(contents).decode()}">'
