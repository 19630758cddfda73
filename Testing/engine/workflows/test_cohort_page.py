import base64
import csv
import io
import re

import numpy as np
import pytest
from PIL import Image

import COVIDSegLogic as engine
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.phantom_labels import chest_phantom
from COVIDSegLogic.reports.tables import FLAT_COLUMNS
from COVIDSegLogic.support.pseudonyms import pseudonym
from COVIDSegLogic.workflows.worklist import list_entries

from ...quick_patients import write_patient
from ...synthetic_results import dicom_of, in_level_lobes, store_result


def thumbnails(page):
    return [Image.open(io.BytesIO(base64.b64decode(data))) for data in re.findall('base64,([^"]+)', page)]


def test_failures_and_outliers_come_first_and_names_stay_text(quick_model, tmp_path):
    scans, out = tmp_path / "scans", tmp_path / "out"
    for name, size in {"a": 0, "b": 0, "c": 1, "d": 1, "e": 1, '<script>&"': 12}.items():
        write_patient(scans / f"{name}.nrrd", size)
    (scans / "z<b>.nrrd").write_text("no")
    rows = engine.batch(scans, out)
    page = (out / "cohort.html").read_text()
    names = re.findall("<strong>(.*).nrrd</strong>", page)
    assert names == ["z&lt;b&gt;", "&lt;script&gt;&amp;&#34;", "c", "d", "e", "a", "b"]
    assert not re.search("<script|<b>|http(?!-equiv)", re.sub('base64,[^"]+', "", page))
    assert (page.count("unusually large"), len(thumbnails(page))) == (1, 6)
    assert sum(map(int, re.findall(r'<div>(\d+)<div class="bar"', page))) == 2 * 6

    path = out / rows[0].result / "segmentation.seg.nrrd"
    labels = read_labels(path)
    labels.lesion[:] = 0
    write_seg_nrrd(path, labels)
    assert engine.batch(scans, out)[0]["lower_zone_lesion_cm3"] == 0 < rows[0]["lower_zone_lesion_cm3"]
    before, after = (thumbnails(one.partition("&lt;script")[2])[0] for one in (page, (out / "cohort.html").read_text()))
    assert [(np.diff(np.array(one, int)[..., ::2]) < -120).any() for one in (before, after)] == [True, False]


def test_the_table_gains_the_study_zones_lobes_and_reviewers_after_its_earlier_columns(tmp_path):
    phantom = chest_phantom((20, 64, 64))
    tags = {"PatientID": "MRN0042", "StudyDate": "20200331", "ConvolutionKernel": "=B70f"}
    series, out = dicom_of(phantom[0], tmp_path / "scans" / "study", **tags), tmp_path / "out"
    result = store_result(series, in_level_lobes(phantom[1]), out / list_entries(series.parent, out)[0].key)
    for reader in ("=One", "Two"):
        engine.sign(series, result, reader=reader)
    engine.batch(series.parent, out)
    table = (out / "cohort.csv").read_text("utf-8-sig")
    (row,) = csv.DictReader(table.splitlines())
    assert list(row)[: len(FLAT_COLUMNS) + 5] == ["scan", "result", "status", "review", *FLAT_COLUMNS, "message"]
    assert [row[key] for key in ("patient", "study_date", "slice_mm", "kernel")] == [
        *(pseudonym("MRN0042"), "2020-03-31", "14.0", "'=B70f")
    ]
    assert [row[f"{state}_by"] for state in ("refined", "checked", "approved")] == ["'=One", "Two", ""]
    assert "MRN0042" not in table + (out / "cohort.html").read_text()
    measured = engine.measure(series, result, details=True)
    assert float(row["middle_zone_lesion_cm3"]) == pytest.approx(measured.regions["middle"].lesion_cm3)
    assert float(row["left_lower_lobe_lesion_cm3"]) == pytest.approx(measured.lobes["left lower"].lesion_cm3)
    assert sum(int(row[key]) for key in row if key.endswith("_points")) == int(row["severity_score"])
