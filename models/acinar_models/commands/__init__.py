"""The commands that this package adds to `acinar`. They import their work when they run."""
