"""Files written from a result."""
