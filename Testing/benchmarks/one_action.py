"""A simulated reader who has one action for an error."""

import numpy as np
from scipy import ndimage

from COVIDSegLogic.editing.changes import changed_voxels
from COVIDSegLogic.editing.loops import add_in_loop, remove_in_loop
from COVIDSegLogic.editing.revision import Revision
from COVIDSegLogic.editing.structures import SIZES
from COVIDSegLogic.editing.tools import Tool, use_tool
from COVIDSegLogic.imaging.boxes import bounding_box
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.support.errors import COVIDSegError
from training.clicks.simulated_reader import loop_round

ACTIONS = ("a click", "a click at the best size", "a loop", "the best of them")
LOOP_MARGIN_MM = 3


def outcomes(chest, error, sizes=SIZES):
    """For each of ACTIONS, the share of the error that it mends, and the harm that it does as a share of the error."""
    revision, size = Revision(error.draft), np.count_nonzero(error.voxels)
    if error.adds:
        harmed = ~(chest.near_true_lungs if error.layer == Layer.LUNGS else chest.near_truth)
    else:
        harmed = chest.true_lungs if error.layer == Layer.LUNGS else chest.truth

    def outcome(action):
        try:
            changed = changed_voxels(revision, action())
        except COVIDSegError:
            return 0, 0
        mended = error.voxels.ravel()[changed]
        return mended.sum() / size, harmed.ravel()[changed[~mended]].sum() / size

    def best(found):
        return max(found, key=lambda one: one[0] - one[1])

    tool, voxel = Tool.ADD if error.adds else Tool.REMOVE, deepest(error.voxels, chest.spacing)
    clicks = {n: outcome(lambda n=n: use_tool(tool, error.layer, revision, chest.scan, voxel, n)) for n in sizes}
    in_loop = add_in_loop if error.adds else remove_in_loop
    corners = loop_round(error.voxels, chest.spacing, LOOP_MARGIN_MM)
    loop = outcome(lambda: in_loop(revision, chest.scan, error.layer, corners))
    return clicks[0], best(clicks.values()), loop, best([*clicks.values(), loop])


def deepest(mask, spacing):
    box = bounding_box(mask)
    depth = ndimage.distance_transform_edt(np.pad(mask[box], 1), spacing)
    return tuple(
        int(at - 1 + side.start) for at, side in zip(np.unravel_index(depth.argmax(), depth.shape), box, strict=True)
    )
