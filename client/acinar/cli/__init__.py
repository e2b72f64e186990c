"""The `acinar` command."""
