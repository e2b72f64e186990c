"""Small studies on drawn slides."""

import json

import shapely
import tifffile

TABLE = """slide,patient,site,outlines,first,second,third
a.tiff,=P1,<b>north</b>,,benign,0,
b.tiff,=P1,<b>north</b>,b.geojson,3+4,4+3,GG2
c.tiff,P-two,south,,5+5,GG5,
blank.tiff,P-three,south,,3+3,1,
"""
COMMON = """title = "Drawn slides"
model = "model"
bootstrap_samples = 200
cohort = { table = "cohort.csv", annotations = "outlines" }
reference = { columns = ["first", "second"], adjudicator = "third" }
"""
# It passes whatever grades the model gives.
PROTOCOL = (
    COMMON + 'pictured_cases = 1\nendpoints = [{ figure = "graded_share", limit = 0.75, judged_on = "estimate" }]\n'
)


def write_slide(path, rgb, mpp):
    tifffile.imwrite(path, rgb, tile=(256, 256), resolution=(1e4 / mpp,) * 2, resolutionunit="CENTIMETER")


def outline_file(path, boxes):
    features = [
        {"geometry": shapely.box(*box).__geo_interface__, "properties": {"classification": {"name": name}}}
        for name, box in boxes.items()
    ]
    path.write_text(json.dumps(features))


def edit(path, old, new):
    assert old in path.read_text()
    path.write_text(path.read_text().replace(old, new))


def change_one_byte(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)
