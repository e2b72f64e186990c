"""What locked protocols and standardization share: the plan, its cohort, and the assay under test."""
