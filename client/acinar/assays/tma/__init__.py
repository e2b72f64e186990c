"""Tissue microarrays: finding and naming cores, and measuring them as Zhdanovich et al. did with QuPath."""
