"""The anatomy pass and the lobes, on scans and shapes that they have not seen. An argument names unpacked data."""

import logging.handlers
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest import mock

import numpy as np
import torch

import COVIDSegLogic as engine
from COVIDSegLogic.findings.lobes import involvement_by_lobe, lobe_counts, severity_score
from COVIDSegLogic.imaging.boxes import box_round
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.inference.fissures import THICKEST_SLICE_MM
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.inference.volume_networks import VolumeNetworks
from COVIDSegLogic.io.images import read_image
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import LOBES
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.support.logs import log
from training.anatomy.lobe_shapes import learnt_and_tested, read_lobe_shapes
from training.scores.scoring import mean_scores, score_labels

from ..real_data import LEFT_OUT, PACKED, STORED_MODEL, unpack
from ..simulated_scans import circle_round_lungs, clipped, coarsened, resected, thickened, turned, whitened

CHESTS = ("lidc_0005", "lidc_0009", "thca_a4ma", "coronacases_002", "coronacases_005", "coronacases_010")


def folder_of(name):
    return next(data.glob(f"*/{name}"))


def cm3(mask, scan):
    return np.count_nonzero(mask) * scan.grid.voxel_mm3 / 1000


def lungs_of_unseen_patients():
    stored, rows = Segmenter(STORED_MODEL), []
    for name in LEFT_OUT:
        scan = read_scan(folder_of(name))
        truth = read_labels(folder_of(name), scan)
        rows.append(score_labels(stored.segment(scan.volume).labels, truth))
    print("With the stored slice network:", {key: round(value, 3) for key, value in mean_scores(rows).items()})


def simulated_chests():
    for name in CHESTS:
        scan = coarsened(thickened(read_scan(folder_of(name)).volume, 5))
        plain = engine.segment(scan)
        lungs, lesion_cm3 = plain.labels.lungs, plain.measurements.lesion_cm3
        circle = circle_round_lungs(lungs, 0.8)
        inside = (
            engine.segment(clipped(scan, circle)).measurements.lesion_cm3,
            cm3(plain.labels.lesion[:, circle], scan),
        )
        white = [
            (engine.segment(whitened(scan, lungs == side, hu)).labels.lesion[lungs == side] > 0).mean()
            for side, hu in ((1, 30), (2, -60))
        ]
        removed = [engine.segment(resected(scan, lungs == side, lungs == 3 - side)).measurements for side in (1, 2)]
        sides = [
            dice(np.rot90(engine.segment(turned(scan, quarters)).labels.lungs, -quarters, (1, 2)) == 1, lungs == 1)
            for quarters in (1, 2, 3)
        ]
        print(
            f"{name}: {lesion_cm3:.1f} cm³; in a circle {inside[0]:.1f} against {inside[1]:.1f}; "
            f"white lungs found {np.round(white, 2)}; removed lungs {[one.missing_lung for one in removed]} with "
            f"{removed[0].left.lesion_cm3:.1f} and {removed[1].right.lesion_cm3:.1f} cm³; "
            f"turned, Dice {np.round(sides, 3)}",
            flush=True,
        )


def lobes_of_a_real_chest():
    truth = read_image(folder_of("lidc_0009") / "lobes.nii.gz").array
    for way, thickest_mm in (("with its fissures", THICKEST_SLICE_MM), ("from shape alone", 0)):
        with mock.patch("COVIDSegLogic.inference.lobes.THICKEST_SLICE_MM", thickest_mm):
            found = engine.segment(folder_of("lidc_0009")).labels.lobes
        scores = [dice(found == lobe.label, truth == lobe.label) for lobe in LOBES]
        print(f"Lobes of lidc_0009, {way}:", np.round(scores, 3), f"mean {np.mean(scores):.3f}")


def lobes_of_shapes():
    """And the score under each real patient's lesions, stretched onto each shape, with true and with found lobes."""
    patterns = []
    for folder in sorted(data.glob("volumes/*")):
        lesion, lungs = (read_image(folder / f"{name}.nii.gz").array for name in ("lesion", "lungs"))
        patterns.append(lesion[box_round(lesion, lungs == 1)][::2, ::4, ::4] > 0)
    networks, scores, moves = VolumeNetworks(), [], []
    for shape in learnt_and_tested(read_lobe_shapes(PACKED / "lobe_shapes.zip"))[1]:
        shares = np.stack([shape[:2].sum(axis=0), shape[2:].sum(axis=0)]) / np.float32(255)
        left_lower, right_lower, middle = networks.fissures(torch.from_numpy((2 * shares - 0.5).clip(0, 1)).float()) > 0
        truth = np.where(shares.sum(axis=0) > 0.5, shape.argmax(axis=0) + 1, 0)
        found = np.where(truth > 2, np.where(right_lower, 5, 3 + middle), (truth > 0) * (1 + left_lower))
        scores.append([dice(found == lobe.label, truth == lobe.label) for lobe in LOBES])
        for pattern in patterns:
            lesion = resized(pattern, truth.shape) > 0.5
            both = (
                severity_score(involvement_by_lobe(lobe_counts(lesion, lobes), np.ones(len(lobes))))
                for lobes in (found, truth)
            )
            moves.append(abs(np.subtract(*both)))
    print(f"Lobes of {len(scores)} shapes:", np.mean(scores, axis=0).round(3), f"mean {np.mean(scores):.3f}")
    print("Share of scores that move by 0, 1, 2… points:", (np.bincount(moves) / len(moves)).round(3))


def cost():
    """From the log's own timings, beside the slice pass in the same runs."""
    scan, records = read_scan(folder_of("coronacases_010")).volume, logging.handlers.BufferingHandler(1000)
    log.addHandler(records)
    log.setLevel(logging.INFO)
    for _ in range(5):
        engine.segment(scan)
    seconds = defaultdict(list)
    for record in records.buffer:
        if "took" in record.msg:
            seconds[record.args[0]].append(record.args[1])
    print({step: round(float(np.median(times)), 2) for step, times in seconds.items()})


with tempfile.TemporaryDirectory() as temporary, torch.no_grad():
    data = Path(sys.argv[1] if len(sys.argv) > 1 else temporary)
    unpack(data)
    for part in (lungs_of_unseen_patients, lobes_of_a_real_chest, lobes_of_shapes, simulated_chests, cost):
        part()
