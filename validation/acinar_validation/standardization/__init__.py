"""How an assay holds up when the same tissue is acquired in other ways."""
