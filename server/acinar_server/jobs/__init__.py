"""From an accepted slide to its result, and on to the archives."""
