import dataclasses

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.interpolation import axis_weights
from COVIDSegLogic.imaging.orientation import upright
from COVIDSegLogic.inference.devices import CPU
from COVIDSegLogic.inference.preprocessing import WorkingGrid
from COVIDSegLogic.inference.sharpness import blurred, softened, softening_for
from COVIDSegLogic.io.scan import read_scan


@pytest.fixture(scope="module")
def kernels(real, clean):
    """One real scan in a lung kernel and in a standard one."""
    return read_scan(real("lungdx_a0002_sharp")).volume, clean


@given(st.integers(1, 30), st.integers(1, 30), st.floats(-0.08, 0.25))
def test_softened_weights_do_what_blurring_afterwards_does(size, new_size, softening):
    plane, weights = np.random.default_rng(0).random((size, size), np.float32), axis_weights(size, new_size)
    soft = softened(weights, softening)
    expected = blurred(torch.from_numpy(weights @ plane @ weights.T)[None], softening)[0]
    assert np.allclose(soft @ plane @ soft.T, expected, atol=1e-5)


@pytest.mark.parametrize("hu", [-1024.0, 40.0])
def test_slices_without_lung_are_left_alone(hu):
    noise = 20 * torch.randn(3, 90, 90, generator=torch.manual_seed(0))
    assert softening_for(hu + noise, 0.9) == 0


def test_noisy_lung_is_softened_and_smooth_lung_sharpened():
    noisy = -800 + 40 * torch.randn(3, 90, 90, generator=torch.manual_seed(0))
    rows, columns = torch.meshgrid(torch.arange(90), torch.arange(90), indexing="ij")
    smooth = -800 + 80 * (torch.sin(rows / 3) * torch.sin(columns / 3))[None].expand(3, -1, -1)
    assert softening_for(noisy, 0.9) > 0.1
    assert softening_for(smooth, 0.9) < 0


def test_two_real_kernels_look_more_alike_to_the_network(kernels):
    def difference(preprocessing):
        sharp, soft = (WorkingGrid(upright(scan), preprocessing, CPU).image() for scan in kernels)
        return (sharp - soft)[(soft > -950) & (soft < -500)].std()

    preprocessing = engine.models()["default"].preprocessing
    assert difference(preprocessing) < 0.7 * difference(dataclasses.replace(preprocessing, sharpness=0))


def test_two_real_kernels_give_one_volume(kernels):
    sharp, soft = (engine.segment(scan).measurements["lesion_cm3"] for scan in kernels)
    assert sharp == pytest.approx(soft, rel=0.1, abs=2)


def test_a_softer_kernel_changes_a_pneumonias_volume_little(real):
    scan = read_scan(real("ctmd_cap002")).volume
    softer = engine.Volume(ndimage.gaussian_filter(scan.array, (0, 1, 1)), scan.grid)
    before, after = (engine.segment(one).measurements["lesion_cm3"] for one in (scan, softer))
    assert after == pytest.approx(before, rel=0.1)
