import tracemalloc

import nibabel
import numpy as np
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.boxes import copied_into_box, full_box
from COVIDSegLogic.imaging.interpolation import axis_weights
from COVIDSegLogic.imaging.orientation import ALL_ORIENTATIONS, upright
from COVIDSegLogic.imaging.regrid import labels_on_grid
from COVIDSegLogic.imaging.volume import LPS_TO_RAS, Grid, Volume
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import Layer
from COVIDSegLogic.masks.metrics import dice


@st.composite
def volumes(draw):
    random = np.random.default_rng(draw(st.integers(0, 10**6)))
    shape = tuple(random.integers(1, 8, 3).tolist())
    affine = Grid.axial(shape, random.uniform(0.4, 6, 3)).affine
    affine[:3] = Rotation.from_rotvec(random.uniform(-0.3, 0.3, 3)).as_matrix() @ affine[:3]
    affine[:3, 3] = random.uniform(-500, 500, 3)
    return Volume(random.integers(1, 4, shape, np.uint8), Grid(shape, affine))


@given(volumes(), st.sampled_from(ALL_ORIENTATIONS))
def test_turning_moves_no_voxel_in_the_patient(volume, orientation):
    turned = orientation.turn(volume)
    indices = np.argwhere(turned.array)
    before = np.rint(volume.grid.to_index(turned.grid.to_lps(indices))).astype(int)
    assert np.array_equal(volume.array[tuple(before.T)], turned.array[tuple(indices.T)])
    assert upright(turned).grid.matches(volume.grid)
    assert turned.grid.voxel_mm3 == pytest.approx(volume.grid.voxel_mm3)


@given(volumes(), st.sampled_from(ALL_ORIENTATIONS), st.data())
def test_cropped_and_turned_labels_return_to_their_place(volume, orientation, data):
    starts = [data.draw(st.integers(0, size - 1)) for size in volume.grid.shape]
    box = tuple(slice(start, size) for start, size in zip(starts, volume.grid.shape, strict=True))
    everything = full_box(volume.grid.shape)
    result = copied_into_box(*labels_on_grid(orientation.turn(volume.cropped(box)), volume.grid), everything)
    assert np.array_equal(result, copied_into_box(volume.array[box], box, everything))


@given(volumes())
def test_itk_reads_our_nrrd_as_we_wrote_it(tmp_path_factory, volume):
    path = tmp_path_factory.mktemp("nrrd") / "a.nrrd"
    write_nrrd(path, volume.grid, [volume.array])
    image = SimpleITK.ReadImage(path)
    assert np.array_equal(SimpleITK.GetArrayFromImage(image), volume.array)
    last = [size - 1 for size in volume.grid.shape]
    assert image.TransformIndexToPhysicalPoint(last[::-1]) == pytest.approx(volume.grid.to_lps(last))
    SimpleITK.WriteImage(image, path.with_suffix(".nii.gz"))
    assert read_scan(path.with_suffix(".nii.gz")).volume.grid.matches(volume.grid)


@given(st.integers(2, 80), st.integers(2, 80))
def test_resampling_keeps_levels_and_the_centre(size, new_size):
    weights = axis_weights(size, new_size)
    assert weights.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert (weights @ np.arange(size)).mean() == pytest.approx((size - 1) / 2, abs=1e-3)


@pytest.fixture(scope="module")
def slab(real_scan):
    return real_scan.cropped(np.s_[14:22, 100:540, 60:570])


@pytest.fixture(scope="module")
def reference(slab):
    return engine.segment(slab)


@pytest.mark.parametrize("kind", ["slab", "whole chest"])
def test_all_48_axis_orders_give_the_same_labels(slab, phantom, kind):
    """Every order is turned by the same code, so the slower 3D route takes a sample of them."""
    scan = slab.cropped(np.s_[2:4, 0:440, 0:510]) if kind == "slab" else phantom[0]
    expected = engine.segment(scan).labels
    assert expected.lesion.any()
    for orientation in ALL_ORIENTATIONS[:: 1 if kind == "slab" else 11]:
        turned = orientation.turn(scan)
        labels = engine.segment(turned).labels
        assert labels.grid is turned.grid
        assert all(
            np.array_equal(labels.layer(layer), orientation.turn_array(expected.layer(layer))) for layer in Layer
        )


def test_the_left_lung_is_on_the_patients_left(reference):
    labels = reference.labels
    left, right = (labels.grid.to_lps(np.argwhere(labels.lungs == value).mean(axis=0))[0] for value in (1, 2))
    assert left > right + 100


@pytest.mark.parametrize("degrees", [12, 30])
def test_a_patient_who_lies_askew_has_the_same_lesions(slab, reference, degrees):
    from scipy import ndimage

    turn = Rotation.from_euler("z", degrees, degrees=True).as_matrix()
    affine = slab.grid.affine.copy()
    centre = slab.grid.to_lps(np.subtract(slab.grid.shape, 1) / 2)
    affine[:3, :3], affine[:3, 3] = turn @ affine[:3, :3], turn @ (affine[:3, 3] - centre) + centre
    grid = Grid(slab.grid.shape, affine)
    oblique = ndimage.affine_transform(
        slab.array, np.linalg.inv(slab.grid.affine) @ affine, order=1, cval=-1000, mode="grid-constant"
    )
    labels = engine.segment(Volume(oblique, grid)).labels
    back = [
        copied_into_box(*labels_on_grid(Volume(layer, grid), slab.grid), full_box(slab.grid.shape))
        for layer in (labels.lesion, labels.lungs)
    ]
    assert dice(back[0] > 0, reference.labels.lesion > 0) > 0.8
    assert min(dice(back[1] == value, reference.labels.lungs == value) for value in (1, 2)) > 0.96


def test_a_sheared_sform_wins_over_the_qform_and_gives_the_true_volume(slab, reference, tmp_path):
    affine = LPS_TO_RAS @ slab.grid.ijk_to_lps
    image = nibabel.Nifti1Image(slab.array.T, None)
    image.set_qform(np.diag([2, 2, 2, 1]), code=1)
    affine[1, 2] = 2.0
    image.set_sform(affine, code=1)
    image.to_filename(tmp_path / "tilted.nii")
    result = engine.segment(tmp_path / "tilted.nii")
    assert result.measurements["lesion_cm3"] == pytest.approx(reference.measurements["lesion_cm3"], rel=0.03)
    assert result.measurements["lesion_cm3"] == pytest.approx(
        np.count_nonzero(result.labels.lesion) * slab.grid.voxel_mm3 / 1000
    )


def test_one_slice_is_segmented_and_marked_partial(slab, reference):
    index = int(np.count_nonzero(reference.labels.lesion, axis=(1, 2)).argmax())
    result = engine.segment(slab.cropped(np.s_[index : index + 1, 0:440, 0:510]))
    assert dice(result.labels.lesion[0] > 0, reference.labels.lesion[index] > 0) > 0.75
    assert result.measurements["partial"]


def test_a_whole_chest_is_not_partial_and_half_of_one_is(phantom):
    assert not engine.segment(phantom[0]).measurements["partial"]
    half = engine.segment(phantom[0].cropped(np.s_[16:40, 0:180, 0:180]))
    assert half.measurements["partial"]
    assert half.labels.lesion[0].any()


@pytest.mark.parametrize("kept", [1, 2])
def test_a_single_lung_keeps_its_side(slab, reference, kept):
    from scipy import ndimage

    array = slab.array.copy()
    array[
        ndimage.binary_dilation(reference.labels.lungs == 3 - kept, np.ones((1, 9, 9)))
        & (reference.labels.lungs != kept)
    ] = 30
    lungs = engine.segment(Volume(array, slab.grid)).labels.lungs
    assert dice(lungs == kept, reference.labels.lungs == kept) > 0.95


@pytest.mark.parametrize("repeats", [(100, 1, 1), (1, 2, 2)], ids=["800 slices", "over 1024² pixels"])
def test_large_scans_give_the_same_volume_with_memory_in_proportion(slab, reference, repeats):
    array = np.pad(slab.array, ((0, 0), (40, 40), (5, 5)), mode="edge")
    for axis, count in enumerate(repeats):
        array = array.repeat(count, axis)
    tracemalloc.start()
    measurements = engine.segment(Volume(array, Grid.axial(array.shape, slab.grid.spacing / repeats))).measurements
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert measurements["lesion_cm3"] == pytest.approx(reference.measurements["lesion_cm3"], rel=0.15)
    assert peak < 3 * array.nbytes + 50e6
