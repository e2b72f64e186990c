"""Gleason grading."""
