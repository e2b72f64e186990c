"""Models, engines, and running a model over a slide."""
