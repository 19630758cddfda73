"""A TID 1500 measurement report on a DICOM Segmentation."""

import re
from datetime import datetime
from typing import Any

from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from .. import __version__
from ..findings.lobes import Involvement
from ..findings.measurements import Measurements, Volumes
from ..io.dicom.series import text
from ..masks.kinds import LOBES, LUNG_CODE, Code, Kind, Layer
from .dicom_seg import EQUIPMENT, algorithm_type, concept, segment_kinds
from .dicom_sources import derived_uid, work_uids
from .reportable import Reportable

_DEVICE_UID = "2.25.241509325581942163745130948216417209871"
_LONGEST_NAME = 64
_CM3, _PERCENT = Code("UCUM", "cm3", "cubic centimeter"), Code("UCUM", "%", "percent")
_POINTS = Code("UCUM", "{0:25}", "range: 0:25")


def _own(value: str, meaning: str) -> sr.CodedConcept:
    """For what the standard has no code."""
    return concept(Code("99COVIDSEG", value, meaning))


def build_report(segmentation: Dataset, sources: list[Dataset], case: Reportable) -> Dataset:
    labels, measurements = case.labels, case.measurements
    device = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, name="COVIDSeg"))
    evaluations = [
        sr.QualitativeEvaluation(
            _own("METHOD", "Segmentation method"), _own(how := algorithm_type(case), how.capitalize())
        ),
        sr.QualitativeEvaluation(
            _own("PARTIAL", "Lungs cut off by the scan"), codes.SCT.Yes if measurements.partial else codes.SCT.No
        ),
    ]
    groups: list[Any] = [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            _tracking(segmentation, kind.title),
            referenced_segment=sr.ReferencedSegment(
                segmentation.SOPClassUID,
                segmentation.SOPInstanceUID,
                number,
                source_series=sr.SourceSeriesForSegmentation(sources[0].SeriesInstanceUID),
            ),
            finding_type=concept(kind.code),
            finding_sites=[sr.FindingSite(concept(LUNG_CODE), concept(kind.side) if kind.side else None)],
            measurements=_measurements(kind, measurements),
            qualitative_evaluations=evaluations,
        )
        for number, kind in enumerate(segment_kinds(labels), 1)
    ]
    groups.append(
        sr.MeasurementsAndQualitativeEvaluations(
            _tracking(segmentation, "All lesions"),
            finding_type=concept(Kind.LESION.code),
            algorithm_id=sr.AlgorithmIdentification("COVIDSeg", __version__),
            measurements=[_volume(measurements.lesion_cm3), *_involvement(measurements), *_severity(measurements)],
            qualitative_evaluations=evaluations,
        )
    )
    groups += _lobe_groups(segmentation, measurements)
    approval = case.review.approval
    name = _person_name(approval.who) if approval else None
    reader = sr.ObserverContext(codes.DCM.Person, sr.PersonObserverIdentifyingAttributes(name)) if name else None
    report = sr.Comprehensive3DSR(
        [*sources, segmentation],
        sr.MeasurementReport(sr.ObservationContext(reader, device), codes.LN.CTUnspecifiedBodyRegion, groups)[0],
        **work_uids("SR", sources[0], f"{segmentation.SOPInstanceUID} {case.signed_version}"),
        series_number=901,
        instance_number=1,
        is_complete=True,
        is_final=bool(approval),
        is_verified=bool(approval),
        verifying_observer_name=name,
        # The standard demands one, and the reader's own is not recorded.
        verifying_organization=text(sources[0], "InstitutionName")[:_LONGEST_NAME] or "Not recorded",
        series_description="COVIDSeg measurements (research use)",
        **EQUIPMENT,
    )
    if approval:
        # highdicom gives the time of the export.
        signed_at = f"{datetime.fromisoformat(approval.when):%Y%m%d%H%M%S%z}"
        report.VerifyingObserverSequence[0].VerificationDateTime = signed_at
    return report


def _person_name(who: str) -> str:
    """All of it as the family name, without the characters that DICOM reads as separators."""
    name = " ".join(re.sub(r"[\\^=\x00-\x1f]", " ", who).split())
    return name.encode()[: _LONGEST_NAME - 1].decode(errors="ignore") + "^"


def _tracking(segmentation: Dataset, name: str) -> sr.TrackingIdentifier:
    return sr.TrackingIdentifier(derived_uid(segmentation.SOPInstanceUID, name), name)


def _severity(measurements: Measurements) -> list[sr.Measurement]:
    score = measurements.severity_score
    return [] if score is None else [sr.Measurement(_own("SEVERITY", "CT severity score"), score, concept(_POINTS))]


def _lobe_groups(segmentation: Dataset, measurements: Measurements) -> list[Any]:
    estimated = codes.SCT.Yes if measurements.lobes_estimated else codes.SCT.No
    return [
        sr.MeasurementsAndQualitativeEvaluations(
            _tracking(segmentation, kind.title),
            finding_sites=[sr.FindingSite(concept(kind.code), concept(kind.side) if kind.side else None)],
            measurements=[_volume(lobe.lung_cm3), *_involvement(lobe)],
            qualitative_evaluations=[sr.QualitativeEvaluation(_own("ESTIMATED", "Estimated from shape"), estimated)],
        )
        for kind, lobe in zip(LOBES, (measurements.lobes or {}).values(), strict=False)
    ]


def _volume(cm3: float) -> sr.Measurement:
    return sr.Measurement(codes.SCT.Volume, cm3, concept(_CM3))


def _involvement(volumes: Volumes | Involvement) -> list[sr.Measurement]:
    share = volumes.involvement_percent
    return [] if share is None else [sr.Measurement(_own("INVOLVEMENT", "Lung involvement"), share, concept(_PERCENT))]


def _measurements(kind: Kind, measurements: Measurements) -> list[sr.Measurement]:
    if kind.layer == Layer.LUNGS:
        part = {Kind.LEFT_LUNG: measurements.left, Kind.RIGHT_LUNG: measurements.right, Kind.LUNGS: measurements}[kind]
        return [] if part.lung_cm3 is None else [_volume(part.lung_cm3), *_involvement(part)]
    classes = {
        Kind.GROUND_GLASS: measurements.ground_glass_cm3 or 0.0,
        Kind.CONSOLIDATION: measurements.consolidation_cm3 or 0.0,
    }
    return [_volume(classes.get(kind, measurements.lesion_cm3 - sum(classes.values())))]
