"""A TID 1500 measurement report on a DICOM Segmentation."""

import warnings
from typing import Any

import highdicom
from highdicom import sr
from pydicom.dataset import Dataset
from pydicom.sr.codedict import codes

from .. import __version__
from ..findings.lobes import Involvement
from ..findings.measurements import Measurements, Volumes
from ..masks.kinds import LOBES, LUNG_CODE, Code, Kind, Layer
from ..masks.labels import Labels
from .dicom_seg import EQUIPMENT, algorithm_type, concept, segment_kinds

_DEVICE_UID = "2.25.241509325581942163745130948216417209871"
_CM3, _PERCENT = Code("UCUM", "cm3", "cubic centimeter"), Code("UCUM", "%", "percent")
_POINTS = Code("UCUM", "{0:25}", "range: 0:25")


def _own(value: str, meaning: str) -> sr.CodedConcept:
    """For what the standard has no code."""
    return concept(Code("99COVIDSEG", value, meaning))


def build_report(segmentation: Dataset, sources: list[Dataset], labels: Labels, measurements: Measurements) -> Dataset:
    device = sr.ObserverContext(codes.DCM.Device, sr.DeviceObserverIdentifyingAttributes(_DEVICE_UID, name="COVIDSeg"))
    evaluations = [
        sr.QualitativeEvaluation(
            _own("METHOD", "Segmentation method"), _own(how := algorithm_type(labels), how.capitalize())
        ),
        sr.QualitativeEvaluation(
            _own("PARTIAL", "Lungs cut off by the scan"), codes.SCT.Yes if measurements.partial else codes.SCT.No
        ),
    ]
    groups: list[Any] = [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(highdicom.UID(), kind.title),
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
            sr.TrackingIdentifier(highdicom.UID(), "All lesions"),
            finding_type=concept(Kind.LESION.code),
            algorithm_id=sr.AlgorithmIdentification("COVIDSeg", __version__),
            measurements=[_volume(measurements.lesion_cm3), *_involvement(measurements), *_severity(measurements)],
            qualitative_evaluations=evaluations,
        )
    )
    groups += _lobe_groups(measurements)
    with warnings.catch_warnings():
        # They quote the source's malformed values, which may be the patient's name.
        warnings.simplefilter("ignore")
        return sr.Comprehensive3DSR(
            [*sources, segmentation],
            sr.MeasurementReport(
                sr.ObservationContext(observer_device_context=device), codes.LN.CTUnspecifiedBodyRegion, groups
            )[0],
            series_instance_uid=highdicom.UID(),
            series_number=901,
            sop_instance_uid=highdicom.UID(),
            instance_number=1,
            is_complete=True,
            series_description="COVIDSeg measurements (research use)",
            **EQUIPMENT,
        )


def _severity(measurements: Measurements) -> list[sr.Measurement]:
    score = measurements.severity_score
    return [] if score is None else [sr.Measurement(_own("SEVERITY", "CT severity score"), score, concept(_POINTS))]


def _lobe_groups(measurements: Measurements) -> list[Any]:
    estimated = codes.SCT.Yes if measurements.lobes_estimated else codes.SCT.No
    return [
        sr.MeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(highdicom.UID(), kind.title),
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
