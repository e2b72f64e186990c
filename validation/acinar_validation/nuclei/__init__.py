"""Labelled nuclei and glands, and scoring the gland assay against them."""
