"""What leaves the product: a report, DICOM, label maps and tables."""
