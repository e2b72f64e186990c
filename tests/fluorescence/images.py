"""Fluorescence files, written as microscopes and converters write them."""

from xml.etree import ElementTree

import numpy as np
import tifffile
from pylibCZIrw import czi

MPP = 1.0


def write_ome(path, channels, names, mpp=MPP, axes="CYX"):
    scale = {"PhysicalSizeX": mpp, "PhysicalSizeY": mpp} if mpp else {}
    metadata = {"axes": axes, "Channel": {"Name": list(names)}, **scale}
    tifffile.imwrite(path, np.array(channels), ome=True, photometric="minisblack", metadata=metadata)
    return path


def write_czi(path, planes, names, shapes=(), scenes=1):
    """`planes` is [z][channel]. Each is stored as a mosaic of two tiles, which does not start at the origin."""
    with czi.create_czi(str(path)) as file:
        for scene in range(scenes):
            for z, channels in enumerate(planes):
                for c, channel in enumerate(channels):
                    half, width = channel.shape[1] // 2, channel.shape[1]
                    for left, tile in ((0, channel[:, :half]), (half, channel[:, half:])):
                        place = (left - 40 + scene * (width + 100), -25)
                        file.write(np.ascontiguousarray(tile), place, {"C": c, "Z": z}, scene=scene)
        file.write_metadata(channel_names=dict(enumerate(names)), scale_x=MPP * 1e-6, scale_y=MPP * 1e-6)
    if shapes:
        with czi.edit_czi(str(path)) as editor:
            root = ElementTree.fromstring(editor.read_metadata_xml())
            root.find("Metadata").append(layers(*shapes))
            builder = editor.create_metadata_builder()
            builder.set_xml(ElementTree.tostring(root, "unicode"))
            builder.commit()
    return path


def layers(*shapes):
    return ElementTree.fromstring(f"<Layers><Layer><Elements>{''.join(shapes)}</Elements></Layer></Layers>")


def shape(kind, stroke, **geometry):
    inner = "".join(f"<{name}>{value}</{name}>" for name, value in geometry.items())
    return f"<{kind}><Attributes><Stroke>{stroke}</Stroke></Attributes><Geometry>{inner}</Geometry></{kind}>"
