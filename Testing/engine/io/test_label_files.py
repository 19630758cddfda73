import numpy as np
import pytest
import SimpleITK

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError, Grid
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.nrrd import write_nrrd
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.kinds import Kind, kind_of
from COVIDSegLogic.masks.labels import Labels


def write_segments(path, grid, segments):
    """One layer for each (name, mask, tags)."""
    fields = {}
    for number, (name, _, tags) in enumerate(segments):
        fields |= {
            f"Segment{number}_Name": name,
            f"Segment{number}_Layer": str(number),
            f"Segment{number}_LabelValue": "7",
            f"Segment{number}_Tags": tags,
        }
    write_nrrd(path, grid, [mask.astype(np.uint8) * 7 for _, mask, _ in segments], fields)
    return path


def test_figures_are_voxels_times_voxel_volume():
    labels = Labels.empty(Grid.axial((10, 40, 40), (5, 2, 1)))
    labels.kinds = {Kind.GROUND_GLASS, Kind.CONSOLIDATION, Kind.LEFT_LUNG, Kind.RIGHT_LUNG}
    labels.lungs[2:8, 5:15, 25:35], labels.lungs[2:8, 5:15, 2:12] = 1, 2
    labels.lesion[2, 5:10, 25:27], labels.lesion[3, 5:10, 2:6] = 1, 2
    labels.lesion[4, 15:17, 2:7] = 1  # Beside the right lung.
    labels.lesion[9, 38:, 18:20] = 2  # Far from both.
    measurements = measure_labels(labels)
    assert measurements["left"] == pytest.approx(
        {
            "lesion_cm3": 0.1,
            "ground_glass_cm3": 0.1,
            "consolidation_cm3": 0,
            "lung_cm3": 6,
            "involvement_percent": 100 / 60,
        }
    )
    assert measurements["right"] == pytest.approx(
        {
            "lesion_cm3": 0.3,
            "ground_glass_cm3": 0.1,
            "consolidation_cm3": 0.2,
            "lung_cm3": 6.1,
            "involvement_percent": 30 / 6.1,
        }
    )
    assert [measurements[key] for key in ("lesion_cm3", "lung_cm3", "far_from_lungs_cm3")] == pytest.approx(
        [0.44, 12.1, 0.04]
    )


def test_segments_are_found_by_tag_or_name_in_any_order_and_overlaps_count_once(phantom, tmp_path):
    scan, truth = phantom
    box = np.s_[1:39, 30:160, 10:170]
    segments = [
        ("RIGHT_LUNG", truth.lungs[box] == 2, ""),
        ("Verdichtung ä", truth.lesion[box] == 2, "COVIDSeg.Kind:consolidation|"),
        ("Segment_5", truth.lesion[box] == 9, ""),
        ("Trachea", truth.lungs[box] == 0, ""),
        ("GGO", truth.lesion[box] > 0, ""),
        ("lung (left)", truth.lungs[box] == 1, ""),
    ]
    assert engine.measure(
        scan, write_segments(tmp_path / "a.seg.nrrd", scan.grid.cropped(box), segments)
    ) == measure_labels(truth)


def test_an_unknown_name_is_a_question_and_the_answer_is_used(phantom, tmp_path):
    scan, truth = phantom
    path = write_segments(tmp_path / "a.seg.nrrd", scan.grid, [("Läsion", truth.lesion > 0, "")])
    with pytest.raises(COVIDSegError, match="What is the segment 'Läsion'"):
        engine.measure(scan, path)
    measurements = engine.measure(scan, path, answers={"Läsion": "lesion"})
    assert measurements["lesion_cm3"] == pytest.approx(measure_labels(truth)["lesion_cm3"])
    assert measurements["ground_glass_cm3"] is measurements["lung_cm3"] is measurements["left"]["lesion_cm3"] is None


@pytest.mark.parametrize("name", ["No lesion", "Healthy lung", "Segment_1", "lesion or effusion"])
def test_names_are_not_guessed_from_their_parts(name):
    with pytest.raises(COVIDSegError):
        kind_of(name)


@pytest.mark.parametrize("file", ["Segmentation.seg.nrrd", "SegmentationOverlapping.seg.nrrd"])
def test_files_that_slicer_wrote_land_on_their_ct(packed_data, file):
    grid = read_scan(packed_data / "slicer" / "CTChest4.nrrd").volume.grid
    names = ("cervical vertebral column", "thoracic vertebral column", "lumbar vertebral column", "tissue")
    labels = read_labels(
        packed_data / "slicer" / file, grid, dict.fromkeys(names, "ignore") | {"overlapping sphere": "lesion"}
    )
    theirs = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(packed_data / "slicer" / "Segmentation.seg.nrrd"))
    assert np.count_nonzero(labels.lungs == Kind.RIGHT_LUNG.label) == np.count_nonzero(theirs == 5) > 0
    assert labels.lesion.any() == ("Overlapping" in file)


def test_a_0_255_mask_on_a_finer_grid_keeps_its_volume(phantom, tmp_path):
    scan, truth = phantom
    fine = (truth.lesion > 0).repeat(2, axis=1).repeat(2, axis=2).astype(np.uint8) * 255
    affine = scan.grid.affine * [1, 0.5, 0.5, 1]
    affine[:3, 3] = scan.grid.to_lps([0, -0.25, -0.25])
    write_nrrd(tmp_path / "mask.nrrd", Grid(fine.shape, affine), [fine])
    assert np.array_equal(read_labels(tmp_path / "mask.nrrd", scan.grid).lesion > 0, truth.lesion > 0)


def test_a_label_map_takes_its_names_from_slicers_colour_table(phantom, tmp_path):
    scan, truth = phantom
    write_nrrd(tmp_path / "export.nrrd", scan.grid, [np.array([0, 2, 1], np.uint8)[truth.lesion]])
    with pytest.raises(COVIDSegError, match="What is the segment '1'"):
        read_labels(tmp_path, scan.grid)
    (tmp_path / "export_ColorTable.ctbl").write_text(
        "# Color table\n0 Background 0 0 0 0\n1 Consolidation 1 1 1 255\n2 Ground_glass 1 1 1 255\n"
    )
    assert np.array_equal(read_labels(tmp_path, scan.grid).lesion, truth.lesion)


def test_labels_of_another_place_or_an_image_are_refused(phantom, phantom_file, tmp_path):
    scan, truth = phantom
    write_nrrd(tmp_path / "lesion.nrrd", scan.grid.cropped(np.s_[500:540, 0:180, 0:180]), [truth.lesion.clip(0, 1)])
    with pytest.raises(COVIDSegError, match="outside the scan"):
        engine.measure(scan, tmp_path / "lesion.nrrd")
    with pytest.raises(COVIDSegError, match="not a label map"):
        engine.measure(scan, phantom_file)


def test_a_real_case_folder_is_measured_without_its_effusion(real):
    folder = real("medseg_032")
    pattern = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(folder / "pattern.nii.gz"))
    assert (pattern == 3).any()
    measurements = engine.measure(folder, folder)
    assert [measurements["ground_glass_cm3"], measurements["consolidation_cm3"]] == pytest.approx(
        np.bincount(pattern.ravel())[1:3] / 1000
    )
