"""The assays by name, with their titles."""

GLEASON = "gleason"
TITLES = {
    GLEASON: "Gleason grading",
    "fluorescence": "DRAQ5 and eosin",
    "glands": "Gland nuclei",
    "tma": "Tissue microarray",
}
