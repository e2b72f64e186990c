"""Each metric, written once. An undefined figure is None."""
