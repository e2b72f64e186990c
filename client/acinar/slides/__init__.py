"""Finding, checking and reading slides and their annotations."""
