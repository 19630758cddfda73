import json
import shutil

import numpy as np
import pytest
import torch

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.inference import devices, pipeline
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.postprocessing import postprocessed
from COVIDSegLogic.inference.preprocessing import normalised
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import LOBES
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.model.card import Postprocessing, read_card
from COVIDSegLogic.model.catalogue import find_model
from COVIDSegLogic.model.networks import ARCHITECTURE_NAMES
from training.scores.scoring import mean_scores, score_labels

from ...real_data import LEFT_OUT, STORED_MODEL


def test_a_stored_model_scores_as_its_card_says_on_patients_that_it_never_saw(real):
    card, scores = read_card(STORED_MODEL), []
    assert card.format_version == 1
    for name in LEFT_OUT:
        scan = read_scan(real(name)).volume
        assert fingerprint(scan) not in card.fingerprints
        assert fingerprint(scan) in engine.models()["default"].fingerprints
        scores.append(score_labels(engine.segment(scan, model=STORED_MODEL).labels, read_labels(real(name), scan.grid)))
    mean = mean_scores(scores)
    assert mean["lung_dice"] >= 0.97
    assert mean["dice"] == pytest.approx(card.scores["volumes"]["dice"], abs=0.003)


def test_a_card_of_version_2_leaves_the_sharpness_alone(phantom, tmp_path):
    folder = shutil.copytree(STORED_MODEL, tmp_path / "model")
    record = json.loads((folder / "card.json").read_text())
    record |= {"format_version": 2, "postprocessing": {"smoothing_mm": 0, "core_probability": 0}}
    (folder / "card.json").write_text(json.dumps(record))
    assert read_card(folder).preprocessing.sharpness == 0
    assert len({engine.segment(phantom[0], model=one).labels.digest() for one in (folder, STORED_MODEL)}) == 1


def test_on_a_scanner_that_it_never_saw_the_default_model_agrees_with_the_stored_one(real):
    scan = read_scan(real("ctmd_cap002")).volume
    assert fingerprint(scan) not in engine.models()["default"].fingerprints
    new, old = (engine.segment(scan, model=model).labels for model in ("default", STORED_MODEL))
    assert dice(new.lesion > 0, old.lesion > 0) > 0.7
    assert dice(new.lungs == 1, old.lungs == 1) > 0.98


@pytest.mark.parametrize("step_mm", [2, 6])
def test_a_finding_without_a_sure_core_is_weakened_and_a_faint_rim_is_kept(step_mm):
    lesion = torch.zeros(120 // step_mm, 150, 150)
    middle = slice(48 // step_mm, 72 // step_mm)
    lesion[middle, 20:40, 20:40] = lesion[middle, 100:130, 100:130] = 0.7
    lesion[middle, 110:120, 110:120] = 0.99
    settings = Postprocessing(smoothing_mm=1.5, core_probability=0.95)
    centre = postprocessed(lesion, np.array([step_mm, 1.2, 1.2]), settings)[60 // step_mm]
    assert 0.1 < centre[30, 30] < 0.3
    assert centre[101, 101] == pytest.approx(0.7, abs=0.01)


def test_the_first_papers_parameter_counts():
    counts = engine.architectures()
    assert tuple(counts) == ARCHITECTURE_NAMES
    assert [counts[name] for name in ("unet", "attention-unet", "r2-unet", "r2-attention-unet")] == [
        1_946_305,
        1_978_900,
        5_973_889,
        6_006_484,
    ]


def test_folding_batch_norm_changes_nothing():
    model = Model.load("default")
    hu = torch.rand(2, model.card.preprocessing.channels, 64, 96, generator=torch.manual_seed(0)) * 1200 - 1100
    expected = model.network(normalised(hu, model.card.preprocessing)).sigmoid()
    assert torch.allclose(model.probabilities(hu, torch.float32), expected, atol=1e-3)


@pytest.mark.parametrize("device", ["cpu", "cuda", "mps"])
def test_the_fast_path_agrees_with_float32(real_scan, device):
    if devices.choose_device(device)[0].type != device:
        pytest.skip(f"no {device} device")
    segmenter = pipeline.Segmenter()
    fast, plain = segmenter.segment(real_scan, device), segmenter.segment(real_scan, "cpu", plain=True)
    assert fast.device == device
    assert dice(fast.labels.lesion > 0, plain.labels.lesion > 0) > 0.99


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a torch whose CUDA fails")
def test_a_gpu_that_fails_or_is_absent_gives_the_cpus_result_and_says_so(phantom, monkeypatch):
    expected = engine.segment(phantom[0], device="cpu").labels.digest()
    assert "No CUDA device" in engine.segment(phantom[0], device="cuda").notices[0]
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    stages = []
    result = engine.segment(phantom[0], progress=lambda share, stage: stages.append(stage))
    assert (result.device, result.labels.digest()) == ("cpu", expected)
    assert all("GPU failed" in stage for stage in stages if "Outlining" in stage)
    assert any("Outlining" in stage for stage in stages)
    assert "GPU failed" in result.notices[0]


def test_a_gpu_out_of_memory_gets_smaller_batches_before_the_cpu(phantom, monkeypatch):
    attempts, start = [], pipeline.Run

    def run(scan, device, precision, batch_pixels):
        attempts.append((device.type, batch_pixels))
        if device.type == "cuda":
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return start(scan, device, precision, batch_pixels)

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setattr(pipeline, "Run", run)
    assert engine.segment(phantom[0]).device == "cpu"
    assert [device for device, _ in attempts] == ["cuda", "cuda", "cuda", "cpu"]
    assert attempts[0][1] > attempts[1][1] > attempts[2][1]


@pytest.mark.parametrize("sound_batches", [0, 3], ids=["at once", "after some batches"])
def test_half_precision_that_gives_nan_is_replaced_by_float32(phantom, monkeypatch, sound_batches):
    segmenter, halves = pipeline.Segmenter(), []
    probabilities = segmenter.model.probabilities

    def like_a_gtx_16(hu, precision):
        values = probabilities(hu, torch.float32)
        if precision == torch.float16:
            halves.append(hu)
            if len(halves) > sound_batches:
                values.fill_(torch.nan)
        return values

    monkeypatch.setattr(pipeline, "fast_precision", lambda device: torch.float16)
    monkeypatch.setattr(segmenter.model, "probabilities", like_a_gtx_16)
    expected = segmenter.segment(phantom[0], "cpu", plain=True).labels.digest()
    assert segmenter.segment(phantom[0], "cpu").labels.digest() == expected
    assert len(halves) > sound_batches
    halves.clear()
    segmenter.segment(phantom[0], "cpu")
    assert not halves


def test_weights_that_give_nan_are_named_and_not_taken_for_a_scan_without_lungs(phantom):
    segmenter = pipeline.Segmenter()
    next(segmenter.model.network.parameters()).data.fill_(torch.nan)
    with pytest.raises(COVIDSegError, match="not numbers"):
        segmenter.segment(phantom[0], "cpu")


def test_a_one_class_model_borrows_the_default_lungs(phantom, one_class_model):
    default, other = engine.segment(phantom[0]), engine.segment(phantom[0], model=one_class_model)
    assert sorted(kind.title for kind in other.labels.kinds - set(LOBES)) == ["Left lung", "Lesion", "Right lung"]
    assert np.array_equal(other.labels.lungs, default.labels.lungs)
    assert other.measurements["lesion_cm3"] == pytest.approx(default.measurements["lesion_cm3"], rel=0.01)
    assert other.measurements["consolidation_cm3"] is None


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"weights_sha256": "0"}, "truncated, damaged"),
        ({"architecture": "unet"}, "not those of its card"),
        ({"architecture": "os.system"}, "wants to import"),
        ({"format_version": 99}, "Update COVIDSeg"),
        ({"classes": ["liver"]}, "must be 'lesion'"),
        ({"preprocessing": {"pixel_mm": "1"}}, "pixel_mm is '1'"),
    ],
)
def test_a_damaged_or_foreign_model_is_refused(tmp_path, change, message):
    folder = shutil.copytree(find_model("default"), tmp_path / "model")
    (folder / "card.json").write_text(json.dumps(json.loads((folder / "card.json").read_text()) | change))
    with pytest.raises(COVIDSegError, match=message):
        Model.load(folder)
