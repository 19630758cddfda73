"""The names of the files in result and case folders."""

SEGMENTATION_FILE = "segmentation.seg.nrrd"
MEASUREMENTS_FILE = "measurements.json"
DRAFT_FILE = "probabilities.nrrd"
REVIEW_FILE = "review.json"
CASE_FILE = "case.json"
CASE_VERSION = 1
WORKLIST_FILE = "worklist.json"
ACQUISITION_FILE = "acquisition.json"
