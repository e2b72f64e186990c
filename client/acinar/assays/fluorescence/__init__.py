"""DRAQ5 and eosin fluorescence: crop classifiers, a cancer mask and synthetic H&E."""
