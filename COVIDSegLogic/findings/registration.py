"""Lay an earlier scan's lungs on a later one's, with SimpleITK.

The lungs' outlines lead, and the vessels in clear lung refine. The lesions take no part, or a new one would be squeezed
out of the match.
"""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..imaging.boxes import Array, box_round
from ..imaging.orientation import Orientation
from ..imaging.volume import Grid, Volume
from ..masks.labels import Labels
from ..masks.metrics import dice
from ..masks.posture import anatomical_orientation
from ..support.errors import COVIDSegError

type Image = sitk.Image

_FINE_MM, _COARSE_MM = 3.0, 6.0
_MARGIN_MM = 15
_SHORTEST_MM = 50
# A breath changes the lungs' size by less. Where they are cut off, a difference in size may be one of coverage, and
# only the vessels can show that the match is right.
_MOST_STRETCH, _MOST_IF_CUT_OFF, _MOST_IF_CUT_OFF_WITHOUT_CT = 1.5, 1.2, 1.07
_LEAST_DICE = 0.9
_MOST_FOLDED = 0.01
# Two real pairs of one patient reached 0.67 and 0.78, and three of two patients at most 0.33.
_LEAST_VESSEL_CORRELATION = 0.45
_FEWEST_CLEAR_VOXELS = 2000


class RegistrationError(COVIDSegError):
    """Its message completes "The scans could not be registered: "."""


@dataclass(frozen=True)
class Anatomy:
    """A chest on its back, in millimetres from the corner of its scan. Registration takes up any tilt."""

    lungs: Image
    lesion: Image
    hu: Image | None
    grid: Grid
    """Of the scan in that posture. A point here, over its spacing, is an index there."""

    @classmethod
    def of(cls, labels: Labels, reduced_ct: Volume | None) -> "Anatomy":
        orientation, box = anatomical_orientation(labels), box_round(labels.lungs, labels.lesion)
        grid, cropped = orientation.turn_grid(labels.grid), labels.grid.cropped(box)

        def image(volume: Volume) -> Image:
            turned = Orientation.of(volume.grid, like=grid).turn(volume)
            found = sitk.GetImageFromArray(np.ascontiguousarray(turned.array))
            found.SetSpacing(turned.grid.spacing[::-1].tolist())
            found.SetOrigin((grid.to_index(turned.grid.to_lps((0, 0, 0))) * grid.spacing)[::-1].tolist())
            return found

        lesion = labels.lesion[box] > 0
        lungs, lesion = (
            image(Volume(mask.view(np.uint8), cropped)) for mask in (lesion | (labels.lungs[box] > 0), lesion)
        )
        return cls(lungs, lesion, image(reduced_ct) if reduced_ct else None, grid)


@dataclass(frozen=True)
class Registration:
    transform: sitk.Transform
    """From a point in the later scan to the same place in the earlier."""
    shrinkage: Image
    """The volume in the earlier scan of each unit of volume in the later."""
    lung_dice: float
    vessel_correlation: float | None
    """None where only the outlines could be used."""


def voxels(image: Image) -> Array:
    return np.asarray(sitk.GetArrayFromImage(image))


def grid_round(image: Image, step_mm: float) -> Image:
    """An empty image of cubic voxels, with a margin."""
    extent = np.multiply(image.GetSize(), image.GetSpacing()) + 2 * _MARGIN_MM
    grid = sitk.Image(np.ceil(extent / step_mm).astype(int).tolist(), sitk.sitkUInt8)
    grid.SetSpacing([step_mm] * 3)
    grid.SetOrigin(np.subtract(image.GetOrigin(), _MARGIN_MM).tolist())
    return grid


def resampled(image: Image, grid: Image, transform: sitk.Transform | None = None, *, extend: bool = False) -> Image:
    """Beyond the image it is 0, or with `extend` the nearest voxel."""
    return sitk.Resample(image, grid, transform or sitk.Transform(), sitk.sitkLinear, 0, sitk.sitkFloat32, extend)


def register(before: Anatomy, after: Anatomy, *, is_cut_off: bool = False) -> Registration:
    old, new = (resampled(chest.lungs, grid_round(chest.lungs, _FINE_MM)) for chest in (before, after))
    has_ct = before.hu is not None and after.hu is not None
    if_cut_off = _MOST_IF_CUT_OFF if has_ct else _MOST_IF_CUT_OFF_WITHOUT_CT
    try:
        start = _same_centre_and_size(old, new, if_cut_off if is_cut_off else _MOST_STRETCH)
        transform = _fit_outlines(old, new, start, grid_round(after.lungs, _COARSE_MM))
        transform, correlation = _fit_vessels(before, after, old, new, transform)
    except RuntimeError as error:
        raise RegistrationError("SimpleITK found no match between the lungs") from error
    field = _field(transform, new)
    shrinkage, inside = sitk.DisplacementFieldJacobianDeterminant(field), voxels(new) > 0.5
    transform = sitk.DisplacementFieldTransform(field)
    overlap = dice(voxels(resampled(old, new, transform)) > 0.5, inside)
    if overlap < _LEAST_DICE or np.mean(voxels(shrinkage)[inside] <= 0) > _MOST_FOLDED:
        raise RegistrationError("the lungs differ too much in shape")
    if correlation is not None and correlation < _LEAST_VESSEL_CORRELATION:
        raise RegistrationError("the lungs' vessels do not match, so check that both scans are of one patient")
    return Registration(transform, shrinkage, overlap, correlation)


def _same_centre_and_size(old: Image, new: Image, most_stretch: float) -> sitk.AffineTransform:
    points = [np.argwhere(voxels(lungs) > 0.5)[:, ::-1] * _FINE_MM + lungs.GetOrigin() for lungs in (old, new)]
    if not all(len(cloud) and np.ptp(cloud, axis=0).min() >= _SHORTEST_MM for cloud in points):
        raise RegistrationError(f"a result has under {_SHORTEST_MM / 10:g} cm of lung outlined")
    stretch = points[0].std(axis=0) / points[1].std(axis=0)
    if np.abs(np.log(stretch)).max() > np.log(most_stretch):
        raise RegistrationError("the lungs differ too much in size, or the scans show different parts of them")
    there, here = (cloud.mean(axis=0) for cloud in points)
    return sitk.AffineTransform(np.diag(stretch).ravel().tolist(), (there - here).tolist(), here.tolist())


def _fit_outlines(old: Image, new: Image, affine: sitk.AffineTransform, coarse: Image) -> sitk.Transform:
    moving, fixed = (sitk.SmoothingRecursiveGaussian(lungs, _COARSE_MM) for lungs in (old, new))
    fixed = resampled(fixed, coarse)
    method = sitk.ImageRegistrationMethod()
    method.SetMetricAsMeanSquares()
    method.SetOptimizerAsRegularStepGradientDescent(4, 0.1, 40, gradientMagnitudeTolerance=1e-9)
    method.SetOptimizerScalesFromPhysicalShift()
    method.SetInitialTransform(affine)
    method.Execute(fixed, moving)
    return _deformed(affine, fixed, resampled(moving, coarse, affine), iterations=40, smoothing_mm=12)


def _fit_vessels(
    before: Anatomy, after: Anatomy, old: Image, new: Image, transform: sitk.Transform
) -> tuple[sitk.Transform, float | None]:
    if before.hu is None or after.hu is None:
        return transform, None
    (old_vessels, old_clear), (new_vessels, new_clear) = _vessels(before, old), _vessels(after, new)
    for blur_mm, iterations in ((4, 20), (1.5, 12)):
        grid = grid_round(after.lungs, max(_FINE_MM, 1.2 * blur_mm))
        clear = resampled(old_clear, grid, transform) * resampled(new_clear, grid)
        moving, fixed = (
            resampled(sitk.SmoothingRecursiveGaussian(vessels, blur_mm), grid, way) * clear * (blur_mm / 3)
            + 2 * resampled(sitk.SmoothingRecursiveGaussian(lungs, _FINE_MM), grid, way)
            for vessels, lungs, way in ((old_vessels, old, transform), (new_vessels, new, None))
        )
        transform = _deformed(transform, fixed, moving, iterations, smoothing_mm=7)
    both = voxels(resampled(old_clear, new, transform) * new_clear) > 0.9
    if np.count_nonzero(both) < _FEWEST_CLEAR_VOXELS:
        return transform, None
    pair = voxels(resampled(old_vessels, new, transform))[both], voxels(new_vessels)[both]
    return transform, float(np.corrcoef(pair)[0, 1]) if all(map(np.ptp, pair)) else None


def _vessels(chest: Anatomy, lungs: Image) -> tuple[Image, Image]:
    """How far clear lung is denser than its surroundings, in standard deviations; and where the lung is clear.

    The lung's own density is left out, as it changes with the breath.
    """
    assert chest.hu is not None
    hu = resampled(sitk.SmoothingRecursiveGaussian(chest.hu, _FINE_MM / 2), lungs, extend=True)
    clear = sitk.Cast(sitk.BinaryErode((lungs - resampled(chest.lesion, lungs)) > 0.9, [1] * 3), sitk.sitkFloat32)
    weight, total = (sitk.SmoothingRecursiveGaussian(image, 3 * _FINE_MM) for image in (clear, hu * clear))
    detail = (hu - sitk.Divide(total, sitk.Maximum(weight, 1e-3))) * clear
    spread = np.sqrt(np.square(voxels(detail)).sum() / max(1, voxels(clear).sum()))
    return sitk.Clamp(sitk.Divide(detail, max(1, float(spread))), sitk.sitkFloat32, -3, 3), clear


def _deformed(
    start: sitk.Transform, fixed: Image, moving: Image, iterations: int, smoothing_mm: float
) -> sitk.Transform:
    """`moving` has been through `start` already."""
    demons = sitk.FastSymmetricForcesDemonsRegistrationFilter()
    demons.SetNumberOfIterations(iterations)
    demons.SetMaximumRMSError(0)
    demons.SetMaximumUpdateStepLength(1)
    demons.SetStandardDeviations(smoothing_mm / fixed.GetSpacing()[0])
    field = sitk.Cast(demons.Execute(fixed, moving), sitk.sitkVectorFloat64)
    return sitk.CompositeTransform([start, sitk.DisplacementFieldTransform(field)])


def _field(transform: sitk.Transform, grid: Image) -> Image:
    return sitk.TransformToDisplacementField(
        transform, sitk.sitkVectorFloat64, grid.GetSize(), grid.GetOrigin(), grid.GetSpacing()
    )
