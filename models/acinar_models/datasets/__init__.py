"""From labelled slides and patches to training batches."""
