"""The anatomy pass, on real scans that it has not seen."""

import functools

import numpy as np
import pytest
import torch
from scipy import ndimage

import COVIDSegLogic as engine
from COVIDSegLogic.findings.measurements import cautions
from COVIDSegLogic.imaging.body import BODY_ABOVE_HU
from COVIDSegLogic.imaging.boxes import full_box
from COVIDSegLogic.imaging.hounsfield import fingerprint
from COVIDSegLogic.imaging.volume import Grid, Volume
from COVIDSegLogic.inference.corrections import without_domes
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.inference.preprocessing import WorkingGrid
from COVIDSegLogic.inference.slice_pass import Prediction, Region
from COVIDSegLogic.io.images import read_image
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import LOBES, Kind
from COVIDSegLogic.masks.lobes import lungs_of
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.model.anatomy_card import read_anatomy_card
from COVIDSegLogic.model.card import Preprocessing
from COVIDSegLogic.support.errors import COVIDSegError

from ...real_data import STORED_MODEL
from ...simulated_scans import circle_round_lungs, clipped, coarsened, resected, thickened, turned, whitened


@pytest.fixture(scope="module")
def unseen(real):
    @functools.cache
    def scan(name, slice_mm=5):
        whole = read_scan(real(name)).volume
        assert fingerprint(whole) not in read_anatomy_card().fingerprints
        return coarsened(thickened(whole, slice_mm))

    return scan


@pytest.fixture(scope="module")
def clear(unseen):
    """A clear chest with much gas in its bowel, and its result."""
    return unseen("lidc_0005"), engine.segment(unseen("lidc_0005"))


def slices_of(mask):
    return np.flatnonzero(mask.any(axis=(1, 2)))


def test_a_pillow_is_no_lesion_and_a_whole_body_has_two_whole_lungs(unseen):
    result = engine.segment(scan := unseen("thca_a4ma"))
    measured = result.measurements
    assert measured.lesion_cm3 < 10
    assert (measured.far_from_lungs_cm3, measured.partial, measured.missing_lung) == (0, False, None)
    assert np.ptp(slices_of(result.labels.lungs)) * scan.grid.spacing[0] < 260
    for plane, lungs in zip(scan.array[::4], result.labels.lungs[::4], strict=True):
        assert np.count_nonzero(lungs[~ndimage.binary_fill_holes(plane > BODY_ABOVE_HU)]) == 0


def test_a_pillow_is_no_lesion_in_a_scan_too_short_for_the_pass(unseen):
    scan = unseen("thca_a4ma")
    assert engine.segment(scan.cropped(np.s_[118:127, 0:256, 0:256])).measurements.lesion_cm3 < 3
    with pytest.raises(COVIDSegError, match="No lungs"):
        engine.segment(scan.cropped(np.s_[131:134, 0:256, 0:256]))


def test_bowel_gas_is_no_lung(clear):
    scan, result = clear
    for side in (1, 2):
        sizes = np.bincount(ndimage.label(result.labels.lungs == side)[0].ravel())[1:]
        assert (sizes.sum() - sizes.max()) * scan.grid.voxel_mm3 / 1000 < 2
    assert slices_of(result.labels.lungs)[0] * scan.grid.spacing[0] > 60
    assert (result.measurements.partial, result.measurements.severity_score) == (False, 0)


def test_a_head_is_refused(unseen):
    with pytest.raises(COVIDSegError, match="No lungs"):
        engine.segment(unseen("head_phantom"))


def test_the_trachea_and_main_bronchi_are_no_lung(clear):
    scan, result = clear
    lumen, _ = ndimage.label(scan.array < -930)
    top = slices_of(result.labels.lungs)[-1] - 4
    middle = np.s_[top, 100:170, 110:146]
    trachea = lumen == np.bincount(lumen[middle][lumen[middle] > 0]).argmax()
    to_the_hila = trachea[top - 14 : top + 1, :, 110:146]
    assert to_the_hila.sum() * scan.grid.voxel_mm3 / 1000 > 8
    assert result.labels.lungs[top - 14 : top + 1, :, 110:146][to_the_hila].astype(bool).mean() < 0.02


@pytest.mark.parametrize("name", ["lidc_0005", "coronacases_002"])
def test_a_round_field_of_view_invents_no_lesion_and_is_partial_if_it_cuts_lung(unseen, name):
    scan = unseen(name)
    whole = engine.segment(scan).labels
    for share, cuts in ((1.12, False), (0.8, True)):
        circle = circle_round_lungs(whole.lungs, share)
        measured = engine.segment(clipped(scan, circle)).measurements
        expected_cm3 = np.count_nonzero(whole.lesion[:, circle]) * scan.grid.voxel_mm3 / 1000
        assert measured.lesion_cm3 == pytest.approx(expected_cm3, rel=0.1, abs=3)
        assert (measured.partial, measured.severity_score is None) == (cuts, cuts)


@pytest.mark.parametrize("quarters", [0, 1])
def test_lesions_are_drawn_up_to_the_rim_of_a_round_field_of_view_and_nothing_beyond_it(unseen, quarters):
    scan = unseen("coronacases_010")
    whole = engine.segment(scan).labels
    circle = circle_round_lungs(whole.lungs, 0.8)
    found = engine.segment(turned(clipped(scan, circle), quarters)).labels
    lesion, lungs = (np.rot90(layer, -quarters, (1, 2)) for layer in (found.lesion, found.lungs))
    assert np.count_nonzero(lesion) > 0.87 * np.count_nonzero(whole.lesion[:, circle])
    assert not lungs[:, ~circle].any()


NO_AIR_LEFT = pytest.mark.xfail(
    reason="With no air in its bronchi, this lung is stated as missing.", raises=AssertionError, strict=True
)


@pytest.mark.parametrize(("side", "hu"), [pytest.param(1, 30, marks=NO_AIR_LEFT), (1, -60), (2, 30), (2, -60)])
def test_a_wholly_white_lung_is_lesion(clear, side, hu):
    scan, result = clear
    lung = result.labels.lungs == side
    found = engine.segment(whitened(scan, lung, hu)).labels
    assert (found.lesion[lung] == Kind.CONSOLIDATION.label).mean() > 0.85
    assert np.count_nonzero(found.lesion[~lung]) < 0.15 * lung.sum()


@pytest.mark.parametrize(("side", "name"), [(1, "left"), (2, "right")])
def test_a_removed_lung_is_stated_and_is_no_lesion(clear, side, name):
    scan, result = clear
    measured = engine.segment(resected(scan, result.labels.lungs == side, result.labels.lungs == 3 - side)).measurements
    assert measured.lesion_cm3 < 20
    assert (measured.missing_lung, measured.severity_score) == (name, None)
    assert f"No {name} lung" in cautions(measured)[0]


@pytest.mark.parametrize("quarters", [1, 2, 3])
def test_a_patient_on_their_side_or_front_keeps_their_left_and_right(clear, quarters):
    scan, result = clear
    found = engine.segment(turned(scan, quarters))
    assert "Left and right follow the anatomy" in found.notices[0]
    back = np.rot90(found.labels.lobes, -quarters, (1, 2))
    assert min(dice(back == lobe.label, result.labels.lobes == lobe.label) for lobe in LOBES) > 0.9


@pytest.mark.parametrize("axes", [(0,), (0, 2)], ids=["slices reversed", "head and feet exchanged"])
def test_a_chest_that_is_upside_down_is_refused(clear, axes):
    scan, _ = clear
    with pytest.raises(COVIDSegError, match="upside down"):
        engine.segment(Volume(np.flip(scan.array, axes), scan.grid))


def test_the_dome_in_a_thick_slice_is_left_out_and_a_lesion_on_it_is_kept():
    hu = torch.full((5, 40, 80), -850.0)
    hu[0:2] = 40
    hu[2, 10:30, 10:30] = hu[2:4, 10:30, 50:70] = -450
    scan = Volume(hu.numpy(), Grid.axial(hu.shape, (6, 1, 1)))
    region = Region(WorkingGrid(scan, Preprocessing(), CPU), full_box(hu.shape))
    kept = without_domes(Prediction(region, hu, (hu == -450).float())).lesion > 0.5
    assert (kept[:, :, :40].sum(), kept[:, :, 40:].sum()) == (0, 800)


@pytest.mark.parametrize(("slice_mm", "least_mean", "least_middle"), [(1.25, 0.95, 0.89), (6, 0.9, 0.82)])
def test_the_lobes_of_a_real_chest(real, unseen, slice_mm, least_mean, least_middle):
    scan, drawn = unseen("lidc_0009", slice_mm), read_image(real("lidc_0009") / "lobes.nii.gz")
    every = round(slice_mm / drawn.grid.spacing[0])
    truth = drawn.array[every // 2 :: every, ::2, ::2][: len(scan.array)]
    labels = engine.segment(scan).labels
    assert np.array_equal(lungs_of(labels.lobes), labels.lungs)
    scores = [dice(labels.lobes == lobe.label, truth == lobe.label) for lobe in LOBES]
    assert np.mean(scores) > least_mean
    assert scores[3] > least_middle
    assert min(dice(labels.lungs == side, lungs_of(truth) == side) for side in (1, 2)) > 0.96


def test_an_older_model_gets_the_same_anatomy(unseen):
    measured = engine.segment(unseen("thca_a4ma"), model=STORED_MODEL).measurements
    assert measured.lesion_cm3 < 30
    assert measured.severity_score is not None


def test_a_scan_that_the_anatomy_network_has_seen_is_scored_without_it(real):
    segmenter = Segmenter(STORED_MODEL)
    seen, unseen = (read_scan(real(name)).volume for name in ("radiopaedia_4_85506_1", "radiopaedia_36_86526_0"))
    assert [segmenter.segment_for_scoring(scan).draft.has_lobes for scan in (seen, unseen)] == [False, True]
