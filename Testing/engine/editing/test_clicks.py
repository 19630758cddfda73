import dataclasses
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from COVIDSegLogic import Grid, Volume
from COVIDSegLogic.editing import clicks
from COVIDSegLogic.editing.neighbourhood import Neighbourhood
from COVIDSegLogic.editing.outline import Outline
from COVIDSegLogic.editing.pins import Pins
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.imaging.boxes import copied_into_box, full_box
from COVIDSegLogic.imaging.orientation import ALL_ORIENTATIONS, Orientation
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.labels import Source
from COVIDSegLogic.masks.metrics import dice
from COVIDSegLogic.support.errors import COVIDSegError


def speck(own_work):
    """A disc of 4 mm radius on one thick slice, drawn by the model or by a person."""
    grid = Grid.axial((5, 60, 60), (6, 0.7, 0.7))
    disc = np.zeros(grid.shape, bool)
    disc[2] = np.hypot(*(np.indices((60, 60)) - 30)) < 6
    packed = np.where(disc & (not own_work), 230 << 8, 0).astype(np.uint16) | 0b0101
    revision = Revision(Draft(packed, full_box(grid.shape), grid, Source("m", "")))
    if own_work:
        revision = revision.pinning(Pins.holding(disc.view(np.uint8), np.flatnonzero(disc)))
    return revision, Volume(np.where(disc, -500, -850), grid)


@pytest.mark.parametrize(
    ("own_work", "column", "whole_speck"),
    [(False, 30, True), (False, 33, True), (False, 35, False), (True, 30, True), (True, 33, False), (True, 35, False)],
)
def test_a_speck_goes_whole_unless_the_click_is_on_its_edge(own_work, column, whole_speck):
    revision, scan = speck(own_work)
    after = clicks.remove_lesion(revision, scan, (2, 30, column)).labels.lesion
    left = np.count_nonzero(after) / np.count_nonzero(revision.labels.lesion)
    assert not after[2, 30, column]
    assert left == 0 if whole_speck else left > 0.5


@settings(max_examples=12)
@given(
    st.tuples(st.sampled_from([0, 17, 25, 39]), *[st.sampled_from([0, 40, 86, 120, 142, 179])] * 2), st.floats(0.1, 0.9)
)
def test_a_click_anywhere_changes_its_voxel_in_one_direction(phantom, draft, voxel, threshold):
    before = Revision(draft, threshold)
    was = before.labels.lesion > 0
    after = (clicks.remove_lesion if was[voxel] else clicks.add_lesion)(before, phantom[0], voxel)
    changed = after.labels.lesion != before.labels.lesion
    assert changed[voxel]
    assert (was[changed] == was[voxel]).all()


@pytest.mark.parametrize("orientation", [Orientation((2, 0, 1), ()), Orientation((1, 2, 0), (0, 2))])
def test_a_click_does_much_the_same_in_any_axis_order(phantom, draft, orientation):
    scan, under_drawn = phantom[0], dataclasses.replace(draft, packed=draft.packed & 0xFF)
    marked = np.zeros(scan.grid.shape, bool)
    marked[25, 86, 142] = True
    expected = clicks.add_lesion(Revision(under_drawn), scan, (25, 86, 142)).labels.lesion
    turned = orientation.turn(scan)
    revision = Revision(Draft.from_volume(under_drawn.volume, turned.grid, draft.source))
    found = clicks.add_lesion(revision, turned, tuple(np.argwhere(orientation.turn_array(marked))[0])).labels.lesion
    assert dice(found > 0, orientation.turn_array(expected) > 0) > 0.85


def test_a_removed_lesion_does_not_return_as_a_ring(phantom, draft):
    revision = clicks.remove_lesion(Revision(draft), phantom[0], (25, 86, 142))
    near = np.s_[22:29, 72:100, 132:152]
    assert Revision(draft).labels.lesion[near].sum() > 1000
    assert not revision.labels.lesion[near].any()
    assert np.count_nonzero(dataclasses.replace(revision, threshold=0.3).labels.lesion[near]) < 20
    assert np.array_equal(revision.labels.lesion[:, :, :90], Revision(draft).labels.lesion[:, :, :90])


@pytest.mark.parametrize("in_lung_mask", [True, False])
def test_one_click_adds_a_lesion_that_the_model_missed_outright(phantom, draft, in_lung_mask):
    scan, truth = phantom
    missed = np.zeros(scan.grid.shape, bool)
    missed[20:31, 65:105, 128:160] = True
    lesion = missed & (truth.lesion > 0)
    packed = draft.packed.copy()
    packed[missed[draft.box]] &= 0xFF
    packed[lesion[draft.box]] &= 0xFF if in_lung_mask else 0b1100
    labels = clicks.add_lesion(Revision(dataclasses.replace(draft, packed=packed)), scan, (25, 86, 142)).labels
    assert dice(labels.lesion[missed] > 0, lesion[missed]) > 0.7
    assert (labels.lungs[(labels.lesion > 0) & missed] == 1).all()


def test_a_lesion_without_a_class_cannot_be_switched():
    revision, scan = speck(own_work=False)
    one_class = dataclasses.replace(revision.draft, packed=revision.draft.packed | 0b1100)
    with pytest.raises(COVIDSegError, match="no class to switch"):
        clicks.switch_class(Revision(one_class), scan, (2, 30, 30))


def test_larger_sizes_follow_what_the_model_faintly_suspected_and_spare_the_lung_beside_it():
    grid = Grid.axial((40, 80, 80), (2, 1.2, 1.2))
    faint = np.zeros(grid.shape, bool)
    faint[16:24, 34:46, 12:68] = True
    packed = np.where(faint, 25 << 8, 0).astype(np.uint16) | 0b0101
    revision, scan = (
        Revision(Draft(packed, full_box(grid.shape), grid, Source("m", ""))),
        Volume(np.full(grid.shape, -800), grid),
    )
    added = [clicks.add_lesion(revision, scan, (20, 40, 40), size).labels.lesion > 0 for size in range(5)]
    assert all((larger >= smaller).all() for smaller, larger in itertools.pairwise(added))
    assert max(dice(mask, faint) for mask in added) > 0.8


def test_a_click_spares_what_the_reader_has_erased_unless_it_is_on_that(phantom, draft):
    erased = np.zeros(draft.grid.shape, bool)
    erased[20:31, 90:105, 128:160] = True
    unaware = Revision(dataclasses.replace(draft, packed=draft.packed & 0xFF))
    revision = unaware.pinning(Pins.filling(np.flatnonzero(erased), 0))
    assert clicks.add_lesion(unaware, phantom[0], (25, 86, 142)).labels.lesion[erased].sum() > 100
    assert not clicks.add_lesion(revision, phantom[0], (25, 86, 142), 4).labels.lesion[erased].any()
    assert clicks.add_lesion(revision, phantom[0], (25, 91, 142)).labels.lesion[erased].sum() > 100


@settings(max_examples=12)
@given(st.sampled_from(ALL_ORIENTATIONS), st.sampled_from([None, 0, 1, 2]), st.sampled_from([2, 3.5]))
def test_a_neighbourhood_puts_a_shape_back_where_it_was(orientation, loop_axis, step_mm):
    grid = orientation.turn_grid(Grid.axial((30, 60, 70), (2, 1, 0.9)))
    voxel = np.array(grid.shape) // 2
    offsets_mm = (np.moveaxis(np.indices(grid.shape), 0, -1) - voxel) * grid.spacing
    ball = np.linalg.norm(offsets_mm - (4, -7, 10), axis=-1) < 13
    corners = np.insert([(-9, -9), (-9, 9), (9, 0)], loop_axis or 0, 0, axis=1) + voxel
    near = Neighbourhood(grid, tuple(voxel), step_mm, None if loop_axis is None else Outline(grid, corners))
    shares = near.share_of(ball)
    found = copied_into_box(*near.interpolated(shares, shares > 0.5), full_box(grid.shape)) > 0.5
    assert dice(found, ball) > 0.93


@pytest.mark.parametrize("size", [0, 3])
def test_a_lesion_at_the_pleura_is_added_without_the_chest_wall(size):
    grid = Grid.axial((40, 80, 80), (1.5, 0.8, 0.8))
    offsets_mm = (np.moveaxis(np.indices(grid.shape), 0, -1) - (20, 40, 44)) * grid.spacing
    lung = offsets_mm[..., 2] < 5
    lesion = lung & (np.linalg.norm(offsets_mm, axis=-1) < 12)
    revision = Revision(Draft(0b0100 | lung.astype(np.uint16), full_box(grid.shape), grid, Source("m", "")))
    scan = Volume(np.select([lesion, lung], [-450, -860], 40), grid)
    added = clicks.add_lesion(revision, scan, (20, 40, 42), size).labels.lesion > 0
    assert added[lesion].mean() > 0.9
    assert added[~lung].sum() < 0.03 * lesion.sum()


def test_a_lesion_larger_than_the_network_sees_is_added_whole_but_for_what_was_erased():
    grid = Grid.axial((100, 60, 60), (2, 2, 2))
    lesion, erased = np.zeros(grid.shape, bool), np.zeros(grid.shape, bool)
    lesion[5:95, 18:42, 18:42] = erased[85:90, 25:35, 25:35] = True
    draft = Draft(np.full(grid.shape, 0b0101, np.uint16), full_box(grid.shape), grid, Source("m", ""))
    revision = Revision(draft).pinning(Pins.filling(np.flatnonzero(erased), 0))
    scan = Volume(np.where(lesion, -450, -860), grid)
    added = clicks.add_lesion(revision, scan, (50, 30, 30)).labels.lesion > 0
    assert added[lesion & ~erased].mean() > 0.95
    assert not added[erased].any()
    all_erased = revision.pinning(Pins.filling(np.flatnonzero(lesion), 0))
    assert (clicks.add_lesion(all_erased, scan, (50, 30, 30)).labels.lesion[lesion] > 0).mean() > 0.95
