"""Results of the phantom with its true labels, which need no network."""

import dataclasses

import numpy as np

from COVIDSegLogic.findings.measurements import measure_labels
from COVIDSegLogic.io.scan import read_scan
from COVIDSegLogic.masks.lobes import with_lobes
from COVIDSegLogic.reports.reportable import Reportable
from COVIDSegLogic.workflows.reporting import export

from .dicom_variants import changed, save, series_of


def in_level_lobes(labels):
    height = np.linspace(0, 1, len(labels.lungs))[:, None, None]
    left, right = np.where(height > 0.45, 1, 2), np.select([height > 0.6, height > 0.45], [3, 4], 5)
    return with_lobes(labels, np.select([labels.lungs == 1, labels.lungs == 2], [left, right]).astype(np.uint8))


def dicom_of(scan, folder, **tags):
    slices = series_of(scan, np.arange(len(scan.array)) * scan.grid.spacing[0])
    for number, dataset in enumerate(reversed(slices), 1):
        dataset.InstanceNumber = number
    return save(changed(slices, SpecificCharacterSet="ISO_IR 192", **tags), folder)


def store_result(scan_path, labels, folder, *outputs):
    scan = read_scan(scan_path)
    labels = dataclasses.replace(labels, grid=scan.volume.grid)
    export(folder, Reportable(scan, labels, measure_labels(labels, scan=scan.volume)), scan.acquisition, outputs)
    return folder
