"""Outlines from QuPath GeoJSON, ASAP XML and ImageScope XML, in pixels of the slide's largest level."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element

import numpy as np
import shapely
from defusedxml import ElementTree
from shapely.errors import ShapelyError
from shapely.geometry import shape

from acinar.core.errors import InputError

OUTLINE_SUFFIXES = (".geojson", ".json", ".xml")
MAX_ANNOTATION_BYTES = 512 * 2**20
_MAX_COORDINATE_PX = 1e9
_MAX_PASSES = 50
_IMAGESCOPE_ELLIPSE = "2"
_IMAGESCOPE_AREAS = ("0", "1", _IMAGESCOPE_ELLIPSE)  # the others are arrows, rulers and counters


@dataclass(frozen=True)
class Annotation:
    label: str  # as written; "" for an outline with no class
    area: shapely.Geometry


def without_overlaps(areas: Sequence[shapely.Geometry]) -> list[shapely.Geometry]:
    """Each less the smaller ones that lie on it: a focus drawn inside a region holds."""
    tree, ranks = shapely.STRtree(areas), np.argsort(np.argsort([area.area for area in areas], kind="stable"))
    return [
        area.difference(shapely.union_all([areas[near] for near in tree.query(area) if ranks[near] < rank]))
        for area, rank in zip(areas, ranks, strict=True)
    ]


def read_annotations(path: Path) -> list[Annotation]:
    """Points and lines are left out, and outlines that cross themselves are mended."""
    try:
        if path.stat().st_size > MAX_ANNOTATION_BYTES:
            raise InputError(f"{path} is larger than the limit of {MAX_ANNOTATION_BYTES >> 20} MiB.")
        if path.suffix.lower() != ".xml":
            found = list(_qupath(json.loads(path.read_bytes())))
        elif (root := ElementTree.fromstring(path.read_bytes())).tag == "ASAP_Annotations":
            found = list(_asap(root))
        elif root.tag == "Annotations":
            found = list(_imagescope(root))
        else:
            raise InputError(f"{path} is neither ASAP nor ImageScope XML.")
    except (
        OSError,
        ValueError,
        OverflowError,
        LookupError,
        TypeError,
        AttributeError,
        SyntaxError,
        RecursionError,
        ShapelyError,
    ) as error:
        raise InputError(f"{path} cannot be read as annotations: {type(error).__name__}: {error}.") from error
    return [annotation for annotation in found if annotation.area.area > 0]


def _qupath(document: Any) -> Iterator[Annotation]:
    for feature in document if isinstance(document, list) else document.get("features", [document]):
        properties = feature.get("properties") or {}
        if feature["geometry"] and properties.get("objectType", "annotation") not in ("cell", "tmaCore"):
            kind = properties.get("classification") or {}
            label = kind if isinstance(kind, str) else kind.get("name") or ": ".join(kind.get("names", []))
            yield Annotation(str(label or properties.get("name") or ""), mended(shape(feature["geometry"])))


def _asap(root: Element) -> Iterator[Annotation]:
    for element in root.iter("Annotation"):
        if element.get("Type", "Polygon") in ("Polygon", "Rectangle", "Spline"):
            points = sorted(element.iter("Coordinate"), key=lambda point: int(point.get("Order", 0)))
            group = element.get("PartOfGroup", "None")
            yield Annotation("" if group == "None" else group, _polygon(points))


def _imagescope(root: Element) -> Iterator[Annotation]:
    for layer in root.iter("Annotation"):
        regions = [region for region in layer.iter("Region") if region.get("Type", "0") in _IMAGESCOPE_AREAS]
        holes = shapely.union_all([_imagescope_area(region) for region in regions if region.get("NegativeROA") == "1"])
        described = layer.find("Attributes/Attribute")
        layer_name = layer.get("Name") or ("" if described is None else described.get("Value", ""))
        for region in regions:
            if region.get("NegativeROA") != "1":
                label = layer_name or region.get("Text", "").replace("null", "")
                yield Annotation(label, _imagescope_area(region).difference(holes))


def _imagescope_area(region: Element) -> shapely.Geometry:
    points = list(region.iter("Vertex"))
    if len(points) != 2 or region.get("Type") == "0":
        return _polygon(points)
    first, second = np.array(_coordinates(points))
    if region.get("Type") != _IMAGESCOPE_ELLIPSE:
        return shapely.box(*first, *second)
    return shapely.transform(shapely.Point(0, 0).buffer(0.5), lambda xy: xy * (second - first) + (first + second) / 2)


def _coordinates(points: list[Element]) -> list[list[float]]:
    # ASAP writes numbers in the user's locale.
    return [[float(point.attrib[axis].replace(",", ".")) for axis in "XY"] for point in points]


def _polygon(points: list[Element]) -> shapely.Geometry:
    return mended(shapely.Polygon(_coordinates(points) if len(points) > 2 else None))


def mended(geometry: shapely.Geometry) -> shapely.Geometry:
    points = shapely.get_coordinates(geometry)
    if not (np.abs(points) < _MAX_COORDINATE_PX).all():
        raise ValueError("a coordinate is no finite number, or lies far beyond any slide")
    if not geometry.is_valid:
        # Mending compares every pass over a place with every other.
        arrivals = points[np.r_[True, np.diff(points, axis=0).any(axis=1)]]
        if np.unique(arrivals, axis=0, return_counts=True)[1].max() > _MAX_PASSES:
            raise ValueError(f"an outline passes through one point more than {_MAX_PASSES} times")
    return shapely.make_valid(geometry, method="structure", keep_collapsed=False)
