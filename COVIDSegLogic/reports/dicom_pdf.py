"""The PDF as a DICOM object in the source's study."""

from datetime import datetime

import highdicom
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes
from pydicom.valuerep import DA, TM

from .dicom_seg import EQUIPMENT
from .dicom_sources import work_uids
from .reportable import Reportable


def build_encapsulated_pdf(pdf: bytes, source: Dataset, case: Reportable) -> Dataset:
    document = highdicom.SOPClass(
        source.StudyInstanceUID,
        **work_uids("PDF", source, case.signed_version),
        series_number=902,
        sop_class_uid=uid.EncapsulatedPDFStorage,
        instance_number=1,
        modality="DOC",
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        series_description=f"COVIDSeg report, {case.review.state} (research use)",
        **EQUIPMENT,
    )
    document.copy_patient_and_study_information(source)
    title, now = codes.LN.DiagnosticImagingReport, datetime.now().astimezone()
    document.ConversionType = "WSD"
    document.ContentDate = DA(now.date())
    document.ContentTime = TM(now.time())
    document.AcquisitionDateTime = None
    document.BurnedInAnnotation = "YES"
    document.DocumentTitle = "COVIDSeg report"
    document.ConceptNameCodeSequence = [highdicom.sr.CodedConcept.from_code(title)]
    document.VerificationFlag = "VERIFIED" if case.review.approval else "UNVERIFIED"
    document.MIMETypeOfEncapsulatedDocument = "application/pdf"
    document.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    document.EncapsulatedDocumentLength = len(pdf)
    return document
