import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from PIL import Image

import COVIDSegLogic as engine
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.imaging.volume import Volume
from COVIDSegLogic.io.nifti import write_nifti
from COVIDSegLogic.support.errors import COVIDSegError
from training.data.collection import load_case
from training.data.dataset import find_cases
from training.data.preparation import prepare
from training.data.prepared import UNKNOWN
from training.data.splits import patients_to_test, with_merged_test_patients
from training.recipes.recipe import Data, load_recipe
from training.scores.scoring import score_labels


def test_nnunets_layout_comes_in(phantom, tmp_path):
    scan, truth = phantom
    for folder, name, array in (("imagesTr", "a_1_0000", scan.array), ("labelsTr", "a_1", truth.lesion * 2)):
        (tmp_path / folder).mkdir()
        write_nifti(tmp_path / folder / f"{name}.nii.gz", Volume(array, scan.grid))
    (tmp_path / "dataset.json").write_text(json.dumps({"labels": {"background": 0, "GGO": 2, "consolidation": 4}}))
    assert engine.import_dataset(tmp_path, tmp_path / "set") == 1
    ((case),) = find_cases(tmp_path / "set")
    assert np.array_equal(load_case(case)[1].lesion, truth.lesion)


def test_8_bit_pictures_and_stacks_of_slices_come_in_by_patterns(phantom, tmp_path):
    scan, truth = phantom
    eight_bit = np.rint(np.interp(scan.array, (-1250, 250), (0, 255))).astype(np.uint8)
    for index in (15, 17):
        Image.fromarray(eight_bit[index]).convert("RGB").save(tmp_path / f"p1_{index}.png")
        Image.fromarray((truth.lesion[index] > 0) * np.uint8(255)).save(tmp_path / f"mask p1 {index}.png")
    layout = 'images = "{patient}_{case}.png"\nlabels = "mask {patient} {case}.png"\n'
    layout += 'values = { 255 = "lesion" }\npixel_mm = 2\n'
    (tmp_path / "layout.toml").write_text(layout)
    with pytest.raises(COVIDSegError, match="8-bit.*window_hu"):
        engine.import_dataset(tmp_path / "layout.toml", tmp_path / "set")
    (tmp_path / "layout.toml").write_text(layout + "window_hu = [-1250, 250]")
    engine.import_dataset(tmp_path / "layout.toml", tmp_path / "set")
    first, second = find_cases(tmp_path / "set")
    assert first.patient == second.patient == "p1"
    assert np.abs(load_case(first)[0].array[0] - scan.array[15].clip(max=250)).max() <= 3

    write_nifti(tmp_path / "im.nii.gz", scan)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(truth.lesion), tmp_path / "mask.nii.gz")
    (tmp_path / "layout.toml").write_text(
        'images = "im.nii.gz"\nlabels = "mask.nii.gz"\n'
        'values = { 1 = "ground-glass", 2 = "ignore" }\nseparate_slices = true'
    )
    assert engine.import_dataset(tmp_path / "layout.toml", tmp_path / "slices") == 40
    assert np.array_equal(load_case(find_cases(tmp_path / "slices")[15])[1].lesion[0], truth.lesion[15] == 1)
    assert len({case.patient for case in find_cases(tmp_path / "slices")}) == 1


def nnunet_folder(folder, scan, mask, labels, channel="_0000"):
    for name, volume in ((f"imagesTr/a{channel}.nii.gz", scan), ("labelsTr/a.nii.gz", mask)):
        (folder / name).parent.mkdir()
        write_nifti(folder / name, volume)
        (folder / name).with_name(f"._{Path(name).name}").write_text("macOS")
    (folder / "dataset.json").write_text(json.dumps({"labels": labels}))
    return folder


def imported(folder, **options):
    assert engine.import_dataset(folder, folder / "set", **options) == 1
    return load_case(find_cases(folder / "set")[0])


def test_a_mask_in_another_axis_order_is_placed_by_its_geometry(phantom, tmp_path):
    scan, truth = phantom
    mask = Orientation((0, 2, 1), (0, 1)).turn(Volume(truth.lesion, scan.grid))
    _, labels = imported(nnunet_folder(tmp_path, scan, mask, {"background": 0, "GGO": 1, "consolidation": 2}))
    assert np.array_equal(labels.lesion, truth.lesion)


def test_nnunets_regions_come_in_and_its_ignored_voxels_stay_out_of_the_loss_and_the_scores(phantom, tmp_path):
    scan, truth = phantom
    mask = np.where(truth.lesion > 0, truth.lesion + 1, truth.lungs > 0).astype(np.uint8)
    mask[:, :, :90] = 4
    regions = {"background": 0, "lungs": [1, 2, 3], "lesion": [2, 3], "consolidation": 3, "ignore": 4}
    _, labels = imported(nnunet_folder(tmp_path, scan, Volume(mask, scan.grid), regions))
    assert np.array_equal(labels.lesion[:, :, 90:], np.array([0, 3, 2])[truth.lesion[:, :, 90:]])
    assert np.array_equal(labels.lungs[:, :, 90:] > 0, truth.lungs[:, :, 90:] > 0)
    assert score_labels(truth, labels)["dice"] == score_labels(truth, labels)["lung_dice"] == 1
    targets = prepare("a", scan, labels, load_recipe("standard").preprocessing, lung_rule=False).targets
    assert (targets[:, :, :, :145] == UNKNOWN).all()
    assert (targets[:2, :, :, 155:] != UNKNOWN).all()


def test_the_decathlons_layout_comes_in_once_its_label_is_explained(phantom, tmp_path):
    scan, truth = phantom
    mask = Volume(truth.lesion.clip(0, 1), scan.grid)
    folder = nnunet_folder(tmp_path, scan, mask, {"0": "background", "1": "finding"}, channel="")
    with pytest.raises(COVIDSegError, match="What is the segment 'finding'"):
        imported(folder)
    assert np.array_equal(imported(folder, answers={"finding": "lesion"})[1].lesion > 0, truth.lesion > 0)


@pytest.mark.parametrize("place", ["set/cases.csv", "Cases.csv"])
@pytest.mark.parametrize(("rows", "named"), [("case_0,a\ncase_1,a", "'case 0'.*'case_0'"), ("case 0,a", "'case 1'")])
def test_a_manifest_that_does_not_fit_its_cases_is_refused(phantom_dataset, tmp_path, place, rows, named):
    shutil.copytree(phantom_dataset, tmp_path / "set")
    (tmp_path / place).write_text(f"case,patient\n{rows}")
    with pytest.raises(COVIDSegError, match=f"gives no patient for {named}"):
        find_cases(tmp_path / "set")


def test_a_mistyped_test_patient_is_refused_and_a_merged_one_is_left_out(phantom_dataset, tmp_path):
    (recipe := tmp_path / "recipe.toml").write_text(
        'based_on = "standard"\n[data]\ntest_patients = ["case 1", "cse 2"]'
    )
    with pytest.raises(COVIDSegError, match="test patients 'cse 2' have no labelled case"):
        engine.train(phantom_dataset, tmp_path / "model", recipe=recipe)
    settings = with_merged_test_patients(Data(("B",)), ["a", "b", "c"], ["a", "a", "c"])
    assert patients_to_test({"a", "c"}, (), settings, 0) == {"a"}
