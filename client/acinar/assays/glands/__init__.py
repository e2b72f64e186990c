"""Finding nuclei, and telling glandular epithelium from stroma (GlandNet)."""
