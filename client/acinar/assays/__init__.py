"""What Acinar measures on a slide."""
