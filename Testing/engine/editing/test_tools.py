import dataclasses

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from COVIDSegLogic import COVIDSegError, Grid, Volume
from COVIDSegLogic.editing.changes import changed_voxels
from COVIDSegLogic.editing.joined import patch_of_label
from COVIDSegLogic.editing.loops import add_in_loop, remove_in_loop
from COVIDSegLogic.editing.pins import Pins
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.editing.structures import SIZES
from COVIDSegLogic.editing.tools import Tool, use_tool
from COVIDSegLogic.imaging.boxes import full_box
from COVIDSegLogic.imaging.orientation import ALL_ORIENTATIONS, Orientation
from COVIDSegLogic.inference.pipeline import Segmenter
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.draft import Draft
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.masks.labels import Source
from COVIDSegLogic.masks.metrics import dice
from training.clicks.simulated_reader import loop_round

from ...benchmarks.errors import KINDS, Chest
from ...benchmarks.one_action import deepest, outcomes
from ...real_data import STORED_MODEL


def turned(phantom, draft, orientation, voxel):
    marked = np.zeros(draft.grid.shape, bool)
    marked[voxel] = True
    scan = orientation.turn(phantom[0])
    revision = Revision(Draft.from_volume(draft.volume, scan.grid, draft.source))
    return revision, scan, tuple(np.argwhere(orientation.turn_array(marked))[0].tolist())


def test_one_click_takes_a_long_false_sheet_and_spares_the_lesion_that_it_touches(phantom, draft):
    labels = draft.labels()
    lung, lesion = labels.lungs == 2, labels.lesion > 0
    sheet = lung & ~lesion & (ndimage.distance_transform_edt(lung, draft.grid.spacing) < 7.5)
    sheet[:, :100] = False
    assert (ndimage.binary_dilation(sheet) & lesion).any()
    assert np.ptp(np.argwhere(sheet)[:, 0]) * draft.grid.spacing[0] > 150
    packed = np.where(sheet[draft.box], draft.packed & 0xFF | 200 << 8, draft.packed)
    revision = Revision(dataclasses.replace(draft, packed=packed))
    after = use_tool(Tool.REMOVE, Layer.LESION, revision, phantom[0], deepest(sheet, draft.grid.spacing)).labels.lesion
    assert np.count_nonzero(after[sheet]) < 0.2 * sheet.sum()
    assert np.count_nonzero(after[lesion] == 0) < 0.05 * sheet.sum()


def test_one_action_mends_most_of_each_kind_of_error_in_a_real_chest(real):
    scan = read_scan(case := real("radiopaedia_36_86526_0")).volume
    chest = Chest(scan, read_labels(case, scan.grid), Segmenter(STORED_MODEL).segment(scan).draft)
    best = {kind: [] for kind in KINDS}
    for error in chest.planted_errors(np.random.default_rng(0)):
        best[error.kind].append(outcomes(chest, error, sizes=(0, 2))[-1])
    for kind, found in best.items():
        mended, harm = np.median(found, axis=0)
        assert (mended > 0.7, harm < 0.1) == (True, True), (kind, found)


@settings(max_examples=40)
@given(
    st.sampled_from([tool for tool in Tool if tool != Tool.SWITCH]),
    st.sampled_from([Layer.LESION, Layer.LUNGS]),
    st.sampled_from(
        [(0, 0, 0), (39, 179, 179), (25, 86, 142), (17, 119, 45), (24, 83, 53), (20, 100, 22), (20, 90, 90)]
    ),
    st.sampled_from(SIZES),
    st.sampled_from(ALL_ORIENTATIONS),
)
def test_a_tool_anywhere_refuses_or_changes_just_what_its_preview_shows(phantom, draft, tool, layer, voxel, size, turn):
    before, scan, voxel = turned(phantom, draft, turn, voxel)
    try:
        after = use_tool(tool, layer, before, scan, voxel, size)
    except COVIDSegError:
        return
    old, new = before.labels, after.labels
    assert np.array_equal(
        changed_voxels(before, after), np.flatnonzero((old.lesion != new.lesion) | (old.lungs != new.lungs))
    )
    changed = old.layer(layer) != new.layer(layer)
    assert ((old if tool == Tool.ADD else new).layer(layer)[changed] == 0).all()
    assert changed[voxel] or tool not in (Tool.ADD, Tool.REMOVE)
    if tool != Tool.ADD:
        assert new.lungs[new.lesion > 0].all()


@pytest.mark.parametrize("orientation", ALL_ORIENTATIONS[::7])
def test_above_is_towards_the_head_in_any_axis_order_and_stays_clear_at_any_sensitivity(phantom, draft, orientation):
    before, scan, voxel = turned(phantom, draft, orientation, (17, 90, 90))
    after = use_tool(Tool.REMOVE_ABOVE, Layer.LESION, before, scan, voxel)
    upright = Orientation.of(scan.grid).turn_array
    assert np.array_equal(upright(after.labels.lesion)[:18], draft.labels().lesion[:18])
    assert draft.labels().lesion[18:].any()
    assert not upright(dataclasses.replace(after, threshold=0.05).labels.lesion)[18:].any()


def test_a_loop_stops_where_another_lesion_begins():
    grid = Grid.axial((60, 80, 80), (1, 1, 1))
    heights, *others = np.indices(grid.shape)
    across = np.hypot(others[0] - 40, others[1] - 40)
    false, true = np.hypot(heights - 20, across) < 9, np.hypot(heights - 42, across) < 13.5
    packed = np.where(false | true | (across < 2), 230 << 8, 0).astype(np.uint16) | 0b0101
    revision, scan = (
        Revision(Draft(packed, full_box(grid.shape), grid, Source("m", ""))),
        Volume(-500 + 0 * across, grid),
    )
    corners = np.array([(20, 10, 10), (20, 10, 70), (20, 70, 70), (20, 70, 10)], float)
    after = remove_in_loop(revision, scan, Layer.LESION, corners).labels.lesion > 0
    assert not after[false].any()
    assert after[true].mean() > 0.95
    with pytest.raises(COVIDSegError, match="nothing to change"):
        add_in_loop(revision, scan, Layer.LUNGS, corners)


@pytest.mark.parametrize("axis", range(3))
def test_a_loop_in_any_view_adds_the_lesion_that_it_holds_and_nothing_beside_it(phantom, draft, axis):
    scan, truth = phantom
    pieces, _ = ndimage.label(truth.lesion > 0)
    lesion = pieces == pieces[25, 86, 142]
    revision = Revision(dataclasses.replace(draft, packed=draft.packed & 0xFF))
    corners = loop_round(lesion, scan.grid.spacing, 3, axis)
    assert dice(add_in_loop(revision, scan, Layer.LESION, corners).labels.lesion > 0, lesion) > 0.7
    other = (axis + 1) % 3
    cut = round(corners[:, other].mean())
    corners[:, other] = corners[:, other].clip(max=cut)
    added = np.moveaxis(add_in_loop(revision, scan, Layer.LESION, corners).labels.lesion, other, 0)
    assert added[:cut].any()
    assert not added[cut + 1 :].any()


@given(st.integers(0, 999))
def test_a_patch_is_all_that_is_joined_to_the_voxel(seed):
    random = np.random.default_rng(seed)
    layer = (random.random((9, 20, 20)) < 0.36).view(np.uint8)
    voxel = tuple(random.choice(np.argwhere(layer)))
    pieces, _ = ndimage.label(layer)
    assert np.array_equal(patch_of_label(layer, voxel, np.full(3, 16)), np.flatnonzero(pieces == pieces[voxel]))


pinned = st.dictionaries(st.integers(0, 40), st.integers(0, 2))


@given(pinned, pinned, st.sets(st.integers(0, 40)))
def test_pins_behave_as_a_dictionary_of_voxels(first, second, chosen):
    def pins(entries):
        return Pins(np.array(sorted(entries), np.int64), np.array([entries[key] for key in sorted(entries)], np.uint8))

    assert pins(first).then(pins(second)).text == pins(first | second).text
    assert (
        pins(first).among(np.array(sorted(chosen), np.int64)).text
        == pins({k: first[k] for k in chosen & set(first)}).text
    )
    assert pins(first).differing_from(pins(second)).tolist() == [k for k in range(41) if first.get(k) != second.get(k)]
