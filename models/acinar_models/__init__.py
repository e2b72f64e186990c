"""Datasets, training, export and the shipped weights."""
