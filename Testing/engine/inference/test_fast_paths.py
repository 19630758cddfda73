"""What makes the slice pass fast must not change its answer."""

import numpy as np
import pytest
import torch

from COVIDSegLogic.imaging.boxes import bounding_box, full_box
from COVIDSegLogic.inference import pipeline
from COVIDSegLogic.inference.devices import CPU, has_fast_bytes
from COVIDSegLogic.inference.model import Model
from COVIDSegLogic.inference.preprocessing import WorkingGrid
from COVIDSegLogic.inference.slice_batches import SliceBatches
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.metrics import dice

from ...simulated_scans import coarsened, thickened


@pytest.mark.skipif(not has_fast_bytes(CPU), reason="needs an x86 CPU with AVX2")
@pytest.mark.parametrize("name", ["radiopaedia_36_86526_0", "lidc_0003"], ids=["plain disease", "faint disease"])
def test_bytes_agree_with_float32(real, monkeypatch, name):
    scan, segmenter, samples = coarsened(thickened(read_scan(real(name)).volume, 5)), pipeline.Segmenter(), []
    on_bytes = segmenter.model.on_bytes
    monkeypatch.setattr(pipeline, "fast_precision", lambda device: torch.float32)
    monkeypatch.setattr(segmenter.model, "on_bytes", lambda sample: samples.append(sample) or on_bytes(sample))
    fast, plain = (segmenter.segment(scan, "cpu", plain=plain).labels for plain in (False, True))
    assert len(samples) == 1
    assert dice(fast.lesion > 0, plain.lesion > 0) > 0.99
    assert np.count_nonzero(fast.lesion) == pytest.approx(np.count_nonzero(plain.lesion), rel=0.015)
    assert dice(fast.lungs > 0, plain.lungs > 0) > 0.999


@pytest.mark.parametrize("seed", range(10))
def test_the_batches_cover_any_lungs_once_and_leave_out_what_is_far_from_them(phantom, seed):
    model, random = Model.load("default"), np.random.default_rng(seed)
    working = WorkingGrid(phantom[0], model.card.preprocessing, CPU)
    lungs = np.zeros(working.shape, bool)
    for corner in random.integers(0, working.shape, (3, 3)):
        lungs[tuple(slice(start, start + random.integers(1, 9)) for start in corner)] = True
    box = bounding_box(lungs) if seed % 2 else full_box(working.shape)
    covered = np.zeros(working.shape, np.uint8)
    for batch in SliceBatches(working, box, model, lungs, 2**16).batches:
        covered[box][batch] += 1
    assert covered.max() == covered[lungs].min() == 1
    assert covered.mean() < 0.3
