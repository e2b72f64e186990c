"""Outlines as GeoJSON in QuPath's dialect, in pixels of the largest level."""

import json
from collections.abc import Iterable, Mapping
from typing import Any, Literal

import shapely

from acinar.assays.gleason.findings import Findings
from acinar.core.geometry import area_mm2
from acinar.core.result import NOTICE
from acinar.reports.style import STYLES, Style

Feature = dict[str, Any]


def feature(
    polygon: shapely.Polygon,
    style: Style,
    measurements: Mapping[str, float] | None = None,
    name: str | None = None,
    kind: Literal["annotation", "detection"] = "annotation",
) -> Feature:
    """QuPath takes detections by the hundred thousand, but lets only annotations be edited."""
    properties: dict[str, Any] = {
        "objectType": kind,
        "classification": {"name": style.name, "color": style.rgb},
        "measurements": dict(measurements or {}),
    }
    if name:
        properties["name"] = name
    if kind == "annotation":
        properties["metadata"] = {"ANNOTATION_DESCRIPTION": f"Model-labelled. {NOTICE}"}
    return {"type": "Feature", "geometry": polygon.__geo_interface__, "properties": properties}


def collection(features: Iterable[Feature]) -> str:
    whole = {"type": "FeatureCollection", "format_version": 1, "features": list(features)}
    return json.dumps(whole, separators=(",", ":"))


def regions_geojson(findings: Findings) -> str:
    mpp = findings.result.slide.mpp if findings.result.slide else 0
    return collection(
        feature(polygon, style, {"Outlined area mm^2": round(area_mm2(polygon.area, mpp), 4)})
        for kind, style in STYLES.items()
        for polygon in findings.regions.get(kind, [])
    )
