"""Tissue, quality and colour."""
