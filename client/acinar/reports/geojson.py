"""Outlines as GeoJSON in QuPath's dialect, in pixels of the largest level."""

import json

from acinar.assays.gleason.findings import Findings
from acinar.core.geometry import area_mm2
from acinar.core.result import NOTICE
from acinar.reports.style import STYLES


def regions_geojson(findings: Findings) -> str:
    mpp = findings.result.slide.mpp if findings.result.slide else 0
    features = [
        {
            "type": "Feature",
            "geometry": polygon.__geo_interface__,
            "properties": {
                "objectType": "annotation",
                "classification": {"name": style.name, "color": style.rgb},
                "measurements": {"Outlined area mm^2": round(area_mm2(polygon.area, mpp), 4)},
                "metadata": {"ANNOTATION_DESCRIPTION": f"Model-labelled. {NOTICE}"},
            },
        }
        for kind, style in STYLES.items()
        for polygon in findings.regions.get(kind, [])
    ]
    return json.dumps({"type": "FeatureCollection", "format_version": 1, "features": features}, separators=(",", ":"))
