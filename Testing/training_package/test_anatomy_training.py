import gzip
import zipfile

import numpy as np
import torch
from typer.testing import CliRunner

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.interpolation import resized
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.inference.volume_networks import VolumeNetworks
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.io.scan import read_scan
from training import anatomy_training
from training.anatomy.chests import CHEST_STEP_MM, TrainingChest
from training.anatomy.random_space import RandomSpace
from training.anatomy.simulation import SimulatedScan, SourceChest


def test_both_networks_train_into_a_folder_that_the_pipeline_reads(phantom_dataset, phantom, tmp_path):
    lobes = engine.segment(phantom[0]).labels.lobes
    write_nifti(tmp_path / "shape.nii.gz", Volume(lobes, phantom[0].grid))
    with zipfile.ZipFile(tmp_path / "shapes.zip", "w") as archive:
        for name in ("a.nii", "b.nii"):
            archive.writestr(name, gzip.decompress((tmp_path / "shape.nii.gz").read_bytes()))
    out, quick = tmp_path / "out", ["--minutes", "0.01"]
    for arguments in (
        ["anatomy", phantom_dataset, out, "--leave-out", "case 1,case 2,case 3,case 4"],
        ["lobes", tmp_path / "shapes.zip", out],
    ):
        CliRunner().invoke(anatomy_training.app, [*map(str, arguments), *quick], catch_exceptions=False)
    assert VolumeNetworks(out).card.fingerprints == (fingerprint(read_scan(phantom_dataset / "case 0").volume),)
    assert sorted(path.name for path in out.iterdir()) == ["anatomy.safetensors", "card.json", "lobes.safetensors"]


def test_a_simulated_scan_keeps_its_labels_on_its_lungs(phantom, random, monkeypatch):
    scan, truth = phantom
    shape = tuple(np.rint(scan.grid.spacing * scan.grid.shape / CHEST_STEP_MM).astype(int))
    shares = np.stack([resized(truth.lungs == side, shape) for side in (1, 2, 9)])
    chest = TrainingChest("", resized(scan.array, shape).astype(np.int16), np.rint(255 * shares).astype(np.uint8))
    source = SourceChest(chest, torch.device("cpu"))
    for _ in range(6):
        view = SimulatedScan(source, RandomSpace((60, 80, 80), random, torch.device("cpu")))
        assert view.hu[view.shares.sum(dim=0) > 0.9].median() < -700
        hu, altered = view.altered()
        assert hu.isfinite().all()
        assert -1e-4 <= altered.min() <= altered.sum(dim=0).max() <= 1.01
