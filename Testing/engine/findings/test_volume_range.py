"""The range round a draft's lesion volume."""

import dataclasses
import json
import shutil

import numpy as np
import pytest

import COVIDSegLogic as engine
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import Source, VoxelRange

from ...real_data import STORED_MODEL
from ..reports.test_outputs import pdf_text


@pytest.fixture(scope="module")
def drafted(phantom_file, tmp_path_factory):
    folder = tmp_path_factory.mktemp("range") / "result"
    return engine.segment(phantom_file, folder, report=True), folder


def test_the_range_runs_between_the_volumes_at_the_cards_thresholds(drafted, phantom_file):
    result, folder = drafted
    high, low = (
        measure_labels(result.draft.labels(one)).lesion_cm3 for one in engine.models()["default"].range_thresholds
    )
    assert low < result.measurements.lesion_cm3 < high
    assert json.loads((folder / "measurements.json").read_text())["lesion_range_cm3"] == pytest.approx([low, high])
    assert engine.measure(phantom_file, folder).lesion_range_cm3 == pytest.approx([low, high])
    assert f"{low:.1f} to {high:.1f} cm³" in pdf_text(folder / "report.pdf")


def test_an_edit_ends_the_range_even_if_the_volume_stays(drafted):
    labels = dataclasses.replace(drafted[0].labels, lesion=drafted[0].labels.lesion.copy())
    assert measure_labels(labels).lesion_range_cm3
    labels.lesion.flat[np.flatnonzero(labels.lesion == Kind.GROUND_GLASS.label)[0]] = Kind.CONSOLIDATION.label
    assert measure_labels(labels).lesion_range_cm3 is None


def test_a_signature_ends_the_range(drafted, phantom_file, tmp_path):
    folder = shutil.copytree(drafted[1], tmp_path / "result")
    engine.sign(phantom_file, folder, reader="A")
    assert json.loads((folder / "measurements.json").read_text())["lesion_range_cm3"] is None
    assert "range" not in pdf_text(folder / "report.pdf")


def test_there_is_no_range_where_none_was_calibrated(phantom):
    one_slice = phantom[0].cropped(np.s_[20:21, 0:180, 0:180])
    assert engine.segment(one_slice).measurements.lesion_range_cm3 is None
    assert engine.segment(phantom[0], model=STORED_MODEL).measurements.lesion_range_cm3 is None


@pytest.mark.parametrize("voxels", [None, VoxelRange(0, 5, 12)])
def test_the_source_tag_keeps_the_range(voxels):
    source = Source("my model|é", "ab", "cd", voxels)
    assert Source.from_tag(source.to_tag()) == source
