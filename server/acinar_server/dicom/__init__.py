"""Talking DICOM to scanners and archives."""
