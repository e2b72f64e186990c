"""Errors, geometry, the Gleason rules and the result record."""
