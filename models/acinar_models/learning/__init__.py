"""Updating a model from pathologists' corrections, and judging the update."""
