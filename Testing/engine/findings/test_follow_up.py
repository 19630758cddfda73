import copy
import json

import numpy as np
import pypdf
import pytest

import COVIDSegLogic as engine
from COVIDSegLogic import COVIDSegError, Grid, Volume
from COVIDSegLogic.findings.acquisition import Acquisition
from COVIDSegLogic.findings.follow_up import Examination, compare_examinations
from COVIDSegLogic.findings.follow_up_text import change_in_words, change_rows
from COVIDSegLogic.findings.matching import Match
from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.findings.registration import Anatomy, RegistrationError, register
from COVIDSegLogic.imaging.orientation import Orientation
from COVIDSegLogic.io.labels.reader import read_labels
from COVIDSegLogic.io.layout import Output
from COVIDSegLogic.io.reduced_ct import reduced_ct
from COVIDSegLogic.io.result_folder.folder import ResultFolder
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.io.seg_nrrd import write_seg_nrrd
from COVIDSegLogic.masks.kinds import Kind
from COVIDSegLogic.masks.labels import Labels
from COVIDSegLogic.masks.phantom_labels import chest_phantom
from COVIDSegLogic.workflows.following_up import earlier_visits

from ...simulated_scans import after_a_breath, coarsened, registration_errors_mm
from ...synthetic_results import dicom_of, in_level_lobes, store_result
from ..reports.test_outputs import pdf_text


def anatomy(scan, labels):
    return Anatomy.of(labels, reduced_ct(scan, labels))


def small_chest(seed=0):
    """A child's size, which registers several times as fast."""
    scan, labels = chest_phantom((40, 100, 100), seed)
    labels.grid = Grid.axial(scan.grid.shape, 0.6 * scan.grid.spacing)
    return Volume(scan.array, labels.grid), labels


@pytest.fixture(scope="module")
def chest():
    return small_chest()


def examination(lesion_rows, date=None, pixel_mm=2):
    """Box lungs with 4 cm³ of lesion for each row, in the right lower lobe."""
    labels = Labels.empty(Grid.axial((32, 60, 100), (2.5, pixel_mm, 2)))
    labels.kinds = {Kind.GROUND_GLASS, Kind.CONSOLIDATION, Kind.LEFT_LUNG, Kind.RIGHT_LUNG}
    labels.lungs[1:31, 5:55, 55:95], labels.lungs[1:31, 5:55, 5:45] = 1, 2
    labels.lesion[1:11, 5 : 5 + lesion_rows, 5:45] = 1
    return Examination(measure_labels(in_level_lobes(labels)), Acquisition(patient="p", key="k", study_date=date))


def test_the_change_by_side_and_lobe_with_dates_and_score():
    change = compare_examinations([examination(10, "2020-02-27"), examination(40, "2020-03-03")])
    rows = {name: cells for name, *cells in change_rows(change)}
    assert rows["Right: Lesion (cm³)"] == rows["Right lower lobe: Lesion (cm³)"] == ["40.0", "160.0", "+120.0", "+300%"]
    assert rows["Left: Lesion (cm³)"] == ["0.0", "0.0", "0.0", "–"]
    assert change_in_words(change) == [
        "From 2020-02-27 to 2020-03-03: 5 days.",
        "The lesion volume increased from 40.0 to 160.0 cm³ (+300%).",
        "The CT severity score went from 2 to 4 of 25.",
    ]
    assert change.cautions == []


@pytest.mark.parametrize(("before", "after", "within"), [(0, 1, True), (0, 2, False), (40, 37, True), (40, 35, False)])
def test_a_small_change_is_said_to_be_within_the_repeatability(before, after, within):
    change = compare_examinations([examination(before), examination(after)])
    assert ("repeatability" in change_in_words(change)[0]) == change.within_repeatability == within


def test_no_negative_zero_and_cautions_for_the_breath_and_the_order():
    rows = change_rows(compare_examinations([examination(10), examination(10, pixel_mm=1.99999)]))
    assert {cell for row in rows for cell in row[3:]} == {"0.0", "0", "0%", "–"}
    order, breath = compare_examinations([examination(9, "2020-03-03"), examination(9, "2020-03-01", 1.6)]).cautions
    assert "backwards" in order
    assert "20% smaller" in breath


def test_a_known_deformation_of_a_real_chest_is_found_and_new_and_resolved_lesions_with_it(real):
    whole = read_scan(case := real("radiopaedia_29_86490_1")).volume
    drawn, scan = read_labels(case, whole.grid), coarsened(whole)
    lungs = np.ascontiguousarray(drawn.lungs[:, ::2, ::2])
    before = Labels(np.zeros_like(lungs), lungs, scan.grid, drawn.kinds)
    middle, centre = np.argwhere(lungs).mean(axis=0).astype(int)[::2]
    unmoved = copy.deepcopy(before)
    # One lesion goes, one stays and one comes.
    stays = np.s_[middle - 2 : middle + 4, :, :centre]
    for labels, own in (
        (before, np.s_[middle + 7 : middle + 11, :, centre:]),
        (unmoved, np.s_[middle - 8 : middle - 4, :, centre:]),
    ):
        labels.lesion[stays], labels.lesion[own] = lungs[stays] > 0, lungs[own] > 0
    old_scan, new_scan = (
        Volume(np.where(one.lesion, np.int16(-300), scan.array), scan.grid) for one in (before, unmoved)
    )
    later, after = after_a_breath(new_scan, unmoved)

    turn = Orientation((1, 2, 0), (0, 2))
    turned = Labels(turn.turn_array(before.lesion), turn.turn_array(lungs), turn.turn_grid(scan.grid), before.kinds)
    old, new = anatomy(turn.turn(old_scan), turned), anatomy(later, after)
    registration = register(old, new)
    errors = registration_errors_mm(registration, after)
    assert errors.mean() < 2.5
    assert np.percentile(errors, 95) < 5

    old_cm3, new_cm3 = (measure_labels(labels).lesion_cm3 for labels in (before, after))
    turnover = Match(old, new, registration).turnover(old_cm3, new_cm3)
    left = [np.count_nonzero(one.lesion[..., centre + 6 :]) * scan.grid.voxel_mm3 / 1000 for one in (before, after)]
    assert [turnover.resolved_cm3, turnover.new_cm3] == pytest.approx(left, abs=0.1 * turnover.persisting_cm3)
    assert turnover.new_cm3 + turnover.persisting_cm3 == pytest.approx(new_cm3)


def test_the_same_outlines_round_other_vessels_are_not_taken_for_a_match(chest):
    with pytest.raises(RegistrationError, match="vessels do not match"):
        register(anatomy(*chest), anatomy(*small_chest(seed=1)))


@pytest.fixture
def course(chest, tmp_path):
    """Three results of one patient, whose lesions clear from the feet up."""
    folders = []
    for name, day, cleared in (("<b>first", "01", 0), ("second", "05", 14), ("third & last", "19", 20)):
        labels = in_level_lobes(copy.deepcopy(chest[1]))
        labels.lesion[:cleared] = 0
        series = dicom_of(chest[0], tmp_path / day, StudyDate=f"202003{day}", PatientName="Doe^<i>Jane")
        folders.append(store_result(series, labels, tmp_path / "results" / name, *[Output.DICOM] * (not cleared)))
    return folders


def test_the_command_writes_the_report_with_a_curve_and_keeps_an_earlier_one(covidseg, course, tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "follow-up.pdf").write_text("annotated")
    printed = covidseg("compare", *course, "-o", out, "--report").stdout
    change, text = json.loads((out / "follow-up.json").read_text()), pdf_text(out / "follow-up.pdf")
    assert [point["day"] for point in change["course"]] == [0, 4, 18]
    lesion, turnover = change["lesion_cm3"], change["turnover"]
    assert turnover["resolved_cm3"] == pytest.approx(-lesion["change"], abs=0.05 * lesion["before"])
    assert turnover["new_cm3"] < 0.05 * lesion["before"]
    for words in ("14 days", f"{turnover['resolved_cm3']:.1f} cm³ has resolved"):
        assert words in text
        assert words in printed
    assert all(words in text for words in ("Doe <i>Jane", "<b>first", "third & last", "Course: ", "Preliminary"))
    assert "Doe" not in printed + json.dumps(change)
    assert len(pypdf.PdfReader(out / "follow-up.pdf").pages[1].images) >= 8
    assert [path.read_text() for path in out.glob("earlier/*/*")] == ["annotated"]

    latest = ResultFolder(course[2]).acquisition()
    assert [visit.name for visit in earlier_visits(course[0].parent, latest)] == ["<b>first", "second"]
    with pytest.raises(COVIDSegError, match="no result with this DICOM patient ID"):
        earlier_visits(course[0].parent, Acquisition(patient="other", key=latest.key, study_date="2021-01-01"))
    (course[0] / "reduced-ct.npz").write_text("no")
    with pytest.raises(COVIDSegError, match="reduced-ct.npz is damaged"):
        engine.compare(*course[:2], output=out)


def test_where_registration_fails_the_report_says_so_and_keeps_the_totals(chest, tmp_path):
    scan, labels = chest
    box = np.s_[16:40, 0:100, 0:100]
    whole = store_result(dicom_of(scan, tmp_path / "all"), labels, tmp_path / "whole")
    half = store_result(dicom_of(scan.cropped(box), tmp_path / "series"), labels.cropped(box), tmp_path / "half")
    change = engine.compare(whole, half, output=tmp_path, report=True, dates=["2020-03-01", "2020-03-02"])
    assert (change.turnover, change.interval_days) == (None, 1)
    text = pdf_text(tmp_path / "follow-up.pdf")
    assert all(words in text for words in ("could not be registered", "Partial", f"{change.lesion_cm3.after:.1f}"))
    assert "Matched slices" not in text
    write_seg_nrrd(
        bare := tmp_path / "bare.seg.nrrd",
        Labels(labels.lesion, 0 * labels.lungs, scan.grid, {Kind.GROUND_GLASS, Kind.CONSOLIDATION}),
    )
    assert "no lungs outlined" in engine.compare(whole, bare, output=tmp_path).cautions[-1]
    assert not (tmp_path / "follow-up.pdf").exists()
    with pytest.raises(COVIDSegError, match="one date for each"):
        engine.compare(whole, half, dates=["1/3/2020", "2/3/2020"])
    with pytest.raises(COVIDSegError, match="needs a folder"):
        engine.compare(whole, half, report=True)


def test_results_without_a_ct_are_matched_by_their_outlines(chest, tmp_path):
    result = store_result(series := dicom_of(chest[0], tmp_path / "series"), chest[1], tmp_path / "result")
    (result / "reduced-ct.npz").unlink()
    change = engine.compare(result, result, output=tmp_path, report=True)
    assert change.turnover.persisting_cm3 == pytest.approx(change.lesion_cm3.after, rel=0.02)
    assert "only the lungs' outlines were matched" in pdf_text(tmp_path / "follow-up.pdf")
    engine.measure(series, result, result)
    assert ResultFolder(result).reduced_ct()
