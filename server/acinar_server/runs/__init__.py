"""Long work in the background: learning rounds, locked protocols and standardization studies."""
