"""From a trained network to the files that engines serve."""
