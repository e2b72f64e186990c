"""The three-phase reader study of Huo et al.: its design and its analysis."""
