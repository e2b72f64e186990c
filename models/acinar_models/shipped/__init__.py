"""The model folders that come with Acinar. Each has its own licence."""

from pathlib import Path

FOLDER = Path(__file__).parent
GLEASON = FOLDER / "gleason"
