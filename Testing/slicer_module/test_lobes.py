"""Lobes in the panel."""

import numpy as np
import pytest

from COVIDSegLogic.masks.kinds import LOBES

from ..desktop.scene import save_and_reopen, voxels
from .test_loop import approve
from .test_refining import FAR_AWAY, HEALTHY, IN_LESION, stroke


@pytest.fixture
def node(desk, chest):
    node = desk.segment(chest)
    desk.press("editButton")
    return node


def assert_lobes_fill_the_lungs(desk):
    node, volume = desk.session.case.node, desk.session.volume
    for side in ("left", "right"):
        lobes = sum(voxels(node, lobe.key, volume) for lobe in LOBES if lobe.key.startswith(side))
        assert np.array_equal(lobes, voxels(node, f"{side}-lung", volume))
    measurements = desk.session.measurements
    assert sum(lobe.lung_cm3 for lobe in measurements.lobes.values()) == pytest.approx(measurements.lung_cm3)


def test_lobes_are_hidden_until_asked_for_and_follow_edits_to_the_lungs(desk, chest, node):
    assert not node.GetDisplayNode().GetSegmentVisibility("right-middle-lobe")
    desk.press("lobesBox")
    assert node.GetDisplayNode().GetSegmentVisibility("right-middle-lobe")
    stroke(desk, "right-lung", HEALTHY, "Erase")
    stroke(desk, "left-lung", FAR_AWAY)
    assert_lobes_fill_the_lungs(desk)
    assert desk.ui.lobesBox.checked


def test_a_corrected_lobe_feeds_the_table_stays_and_takes_an_approval_back(desk, scene, chest, node, tmp_path):
    approve(desk)
    before = desk.session.measurements.lobes["right middle"]
    assert not voxels(node, "right-middle-lobe", chest)[IN_LESION].any()
    stroke(desk, "right-middle-lobe", IN_LESION)
    after = desk.session.measurements.lobes["right middle"]
    assert after.lesion_cm3 - before.lesion_cm3 == pytest.approx(72 * 28 / 1000)
    assert desk.session.review.state == "refined"
    for lobe in ("left-upper-lobe", "left-lower-lobe"):
        stroke(desk, lobe, np.s_[28:30, 80:90, 115:120], "Erase")
    assert_lobes_fill_the_lungs(desk)
    save_and_reopen(scene, tmp_path / "scene.mrb")
    desk.wait(lambda: desk.session.measurements)
    desk.segment()
    assert desk.session.measurements.lobes["right middle"] == after
