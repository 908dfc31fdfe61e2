"""Writes the least that is a LIF, a CZI or an ND2, by the layouts that their readers document."""

import struct
import zlib

import imagecodecs
import numpy as np

LIF_IDS = {"X": 1, "Y": 2, "Z": 3, "T": 4, "M": 10}


def lif(path, values, axes, tags=None, step=0.5e-6):
    """The array's own strides are stored, so a view may have padded rows."""
    strides = dict(zip(axes, values.strides, strict=True))
    count = values.shape[axes.index("C")] if "C" in axes else 1
    channels = [
        f'<ChannelDescription DataType="0" ChannelTag="{tag}" Resolution="{8 * values.itemsize}" '
        f'NameOfMeasuredQuantity="" Min="0" Max="1" Unit="" LUTName="" IsLUTInverted="0" '
        f'BytesInc="{n * strides.get("C", 0)}" BitInc="0"/>'
        for n, tag in enumerate(tags or [0] * count)
    ]
    dimensions = [
        f'<DimensionDescription DimID="{LIF_IDS[a]}" NumberOfElements="{n}" Origin="0" Unit="m" '
        f'Length="{(n - 1) * step * (1 + 3 * (a == "Z"))}" BytesInc="{strides[a]}" BitInc="0"/>'
        for a, n in zip(axes, values.shape, strict=True)
        if a != "C"
    ]
    data = (values if values.base is None else values.base).tobytes()
    xml = (
        '<LMSDataContainerHeader Version="2"><Element Name="p"><Children><Element Name="s">'
        f"<Data><Image><ImageDescription><Channels>{''.join(channels)}</Channels><Dimensions>"
        f"{''.join(dimensions)}</Dimensions></ImageDescription></Image></Data>"
        f'<Memory Size="{len(data)}" MemoryBlockID="B"/></Element></Children></Element>'
        "</LMSDataContainerHeader>"
    )
    head = struct.pack("<IIBI", 0x70, 2 * len(xml) + 5, 0x2A, len(xml)) + xml.encode("utf-16-le")
    path.write_bytes(
        head + struct.pack("<IIBQBI", 0x70, 16, 0x2A, len(data), 0x2A, 1) + b"B\0" + data
    )
    return path


def _segment(name, body):
    return struct.pack("<16sqq", name, len(body), len(body)) + body


def _compressed(plane, compression):
    if compression == 4:
        return imagecodecs.jpegxr_encode(plane)
    raw = (plane[..., ::-1] if plane.ndim == 3 else plane).tobytes()
    if compression == 6:
        return b"\3\1\1" + imagecodecs.zstd_encode(raw[::2] + raw[1::2])
    return {2: imagecodecs.lzw_encode, 5: imagecodecs.zstd_encode}.get(compression, bytes)(raw)


def czi(path, blocks, compression=0):
    """Each block is a gray or RGB plane, and its start along any of the axes."""
    body, entries = bytes(32 + 512), []
    for plane, starts in blocks:
        sizes = {"X": plane.shape[1], "Y": plane.shape[0]}
        kind = plane.itemsize - 1 + 3 * (plane.ndim == 3)
        entry = struct.pack("<2siqii6xi", b"DV", kind, len(body), 0, compression, 5)
        for axis in "XYCZS":
            size = sizes.get(axis, 1)
            entry += struct.pack("<4siifi", axis.encode(), starts.get(axis, 0), size, 0, size)
        data = _compressed(plane, compression)
        body += _segment(b"ZISRAWSUBBLOCK", struct.pack("<iiq240s", 0, 0, len(data), entry) + data)
        entries.append(entry)
    steps = {"X": 5e-7, "Y": 5e-7, "Z": 2e-6}
    xml = "".join(f'<Distance Id="{a}"><Value>{n}</Value></Distance>' for a, n in steps.items())
    xml = (
        f"<ImageDocument><Metadata><Scaling><Items>{xml}</Items></Scaling><Information><Image>"
        '<Dimensions><Channels><Channel Name="DAPI"/><Channel Name="GFP"/></Channels></Dimensions>'
        "</Image></Information></Metadata></ImageDocument>"
    ).encode()
    directory = _segment(
        b"ZISRAWDIRECTORY", struct.pack("<i124x", len(entries)) + b"".join(entries)
    )
    header = struct.pack("<i44xiqqiq432x", 1, 0, len(body), len(body) + len(directory), 0, 0)
    metadata = _segment(b"ZISRAWMETADATA", struct.pack("<i252x", len(xml)) + xml)
    path.write_bytes(_segment(b"ZISRAWFILE", header) + body[32 + 512 :] + directory + metadata)
    return path


def _variant(fields):
    """Encode a dictionary as Nikon's typed values."""
    encoded = b""
    for name, value in fields.items():
        title = (name + "\0").encode("utf-16-le")
        if isinstance(value, dict):
            inner = _variant(value)
            kind, length = 11, 14 + len(title) + len(inner)
            data = struct.pack("<IQ", len(value), length) + inner + bytes(8 * len(value))
        else:
            kind, code = {bool: (1, "?"), int: (3, "<I"), float: (6, "<d")}[type(value)]
            data = struct.pack(code, value)
        encoded += struct.pack("BB", kind, len(name) + 1) + title + data
    return encoded


def nd2(path, frames, is_rgb=False, is_compressed=False, n_slices=None):
    """Frames (z, y, x, components) make a stack, which may be stated to have more slices."""
    count, height, width, components = frames.shape
    bits, n_slices = 8 * frames.itemsize, n_slices or count
    attributes = {
        **{"uiWidth": width, "uiTileWidth": width, "uiHeight": height, "uiTileHeight": height},
        **{"uiWidthBytes": frames[0, 0].nbytes, "uiComp": components, "ePixelType": 1},
        **{"uiBpcInMemory": bits, "uiBpcSignificant": bits, "uiSequenceCount": count},
        "eCompression": 0 if is_compressed else 2,
    }
    plane = {"uiCompCount": 3 if is_rgb else 1, "uiModalityMask": 2}
    plane["pFluorescentProbe"] = {"m_uiColor": 0}
    planes = {f"a{n}": plane for n in range(1 if is_rgb else components)}
    picture = {"bCalibrated": True, "dCalibration": 0.5}
    picture["sPicturePlanes"] = {"uiCount": len(planes), "sPlaneNew": planes}
    chunks = {
        "ImageAttributesLV!": _variant({"SLxImageAttributes": attributes}),
        "ImageMetadataSeqLV|0!": _variant({"SLxPictureMetadata": picture}),
    }
    if n_slices > 1:
        loop = {"uiCount": n_slices, "dZStep": 2.0, "dZLow": 0.0, "dZHigh": 2.0 * n_slices - 2}
        chunks["ImageMetadataLV!"] = _variant({"SLxExperiment": {"eType": 4, "uLoopPars": loop}})
    for number, frame in enumerate(frames):
        raw = (frame[..., ::-1] if is_rgb else frame).tobytes()
        chunks[f"ImageDataSeq|{number}!"] = bytes(8) + (
            zlib.compress(raw) if is_compressed else raw
        )

    def packed(name, data, room):
        return struct.pack(f"<IIQ{room}s", 0x0ABECEDA, room, len(data), name.encode()) + data

    content, listed = packed("ND2 FILE SIGNATURE CHUNK NAME01!", b"Ver3.0" + bytes(58), 32), b""
    for name, data in chunks.items():
        listed += name.encode() + np.array([len(content), len(data)], "<u8").tobytes()
        content += packed(name, data, 4072)
    listed += struct.pack("<32sQ", b"ND2 CHUNK MAP SIGNATURE 0000001!", len(content))
    path.write_bytes(content + packed("ND2 FILEMAP SIGNATURE NAME 0001!", listed, 32))
    return path
