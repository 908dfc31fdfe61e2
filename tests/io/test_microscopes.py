import json
import struct
import tracemalloc

import h5py
import numpy as np
import pytest
import tifffile
import zarr
from numpy.testing import assert_array_equal

from tests.io.microscope_files import czi, lif, nd2
from vicinal.errors import InputError
from vicinal.io.images import image_file
from vicinal.io.images.files import ImageReader
from vicinal.io.inputs import FileSelection, files_in

STACK = np.random.default_rng(0).integers(1, 4000, (4, 12, 14, 3), dtype=np.uint16)
RGB, GRAY = STACK[0], STACK[0, ..., 0]


def check(path, values, axes, spacing=(0.5, 0.5)):
    image = ImageReader().image(path)
    assert (image.axes, image.unit) == (axes, "µm")
    assert image.spacing == pytest.approx(spacing)
    assert_array_equal(image.read()[...], values, strict=True)
    return image


@pytest.mark.parametrize("compression", [0, 2, 4, 5, 6])
def test_a_czi_in_color_is_rgb(tmp_path, compression):
    assert check(czi(tmp_path / "a.czi", [(RGB, {})], compression), RGB, "YXC").bands.is_rgb


def test_a_czi_has_scenes_of_named_channels_and_tiles(tmp_path):
    planes = [(STACK[z, ..., c], {"Z": z, "C": c}) for z in range(4) for c in range(2)]
    tiles = [(GRAY, {"S": 1, "X": 100}), (GRAY, {"S": 1, "X": 116})]
    path = czi(tmp_path / "a.czi", planes + tiles)
    stack = check(path / "1", STACK[..., :2].transpose(0, 3, 1, 2), "ZCYX", (2, 0.5, 0.5))
    assert stack.bands.names == ("DAPI", "GFP")
    mosaic = ImageReader().image(path / "2").read()
    assert_array_equal(mosaic.filled(0), np.hstack([GRAY, 0 * GRAY[:, :2], GRAY]))
    with pytest.raises(InputError, match="compression 100, which Vicinal doesn't read"):
        ImageReader().image(czi(path, tiles, 100))


@pytest.mark.parametrize("is_compressed", [False, True])
def test_an_nd2_has_colors_as_rgb_and_stains_as_stored(tmp_path, is_compressed):
    assert check(nd2(tmp_path / "a.nd2", RGB[None], True, is_compressed), RGB, "YXC").bands.is_rgb
    stains = nd2(tmp_path / "b.nd2", STACK, False, is_compressed)
    check(stains, STACK.transpose(0, 3, 1, 2), "ZCYX", (2, 0.5, 0.5))


def test_an_nd2_that_lacks_frames_is_refused_and_a_black_one_is_not(tmp_path):
    assert not ImageReader().image(nd2(tmp_path / "a.nd2", 0 * STACK)).read().any()
    with pytest.raises(InputError, match="frame 5 is missing"):
        ImageReader().image(nd2(tmp_path / "b.nd2", STACK, n_slices=6)).read()


def test_a_lif_is_read_by_its_tags_and_strides(tmp_path):
    check(lif(tmp_path / "a.lif", RGB[..., ::-1].copy(), "YXC", [3, 2, 1]), RGB, "YXC")
    check(lif(tmp_path / "b.lif", RGB.copy(), "YXC", [1, 2, 3]), RGB, "YXC")
    check(lif(tmp_path / "c.lif", GRAY.copy()[:, :13], "YX"), GRAY[:, :13], "YX")
    stains = STACK.transpose(0, 3, 1, 2).copy()
    check(lif(tmp_path / "d.lif", stains, "ZCYX"), stains, "ZCYX", (2, 0.5, 0.5))


def test_a_tile_of_a_lif_costs_only_itself(tmp_path, monkeypatch):
    tiles = np.tile(STACK, (50, 8, 8, 1)).copy()
    path, mapped, memmap = lif(tmp_path / "a.lif", tiles, "MYXC", [3, 2, 1]), [], np.memmap
    monkeypatch.setattr(np, "memmap", lambda *a, **k: mapped.append(memmap(*a, **k)) or mapped[-1])
    monkeypatch.setattr(image_file, "READ_WHOLE", 0)
    array = ImageReader().image(path / "s_tile7").read()
    tracemalloc.start()
    part = array[5:60, 9:30, 1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(part, tiles[6, 5:60, 9:30, 1::-1])
    assert max(peak, *(each.nbytes for each in mapped)) < tiles[0].nbytes


def test_a_side_view_is_a_plane(tmp_path):
    check(lif(tmp_path / "a.lif", GRAY.copy(), "ZX"), GRAY, "YX", (2, 0.5))
    lines = [(row[None], {"Z": z}) for z, row in enumerate(GRAY)]
    check(czi(tmp_path / "a.czi", lines), GRAY, "YX", (2, 0.5))
    with pytest.raises(InputError, match=r"line scan.*--axes"):
        ImageReader().frames(lif(tmp_path / "b.lif", GRAY.copy(), "TX"))
    assert ImageReader("YX").frames(tmp_path / "b.lif")[0].shape == GRAY.shape


def metaseries(path, depths, state="on", unit="um"):
    with tifffile.TiffWriter(path) as file:
        for depth in depths:
            stated = {"state": state, "x": 0.5, "y": 0.25, "units": unit}
            stated = {f"spatial-calibration-{key}": value for key, value in stated.items()}
            pairs = (stated | {"z-position": depth, "image-name": "R&D"}).items()
            text = "".join(f'<prop id="{k}" type="string" value="{v}"/>\n' for k, v in pairs)
            text = f"<MetaData><PlaneInfo>{text}</PlaneInfo></MetaData>"
            file.write(GRAY, description=text, software="MetaSeries", metadata=None)
    return path


def test_imagexpress_and_metamorph_state_their_pixel_size(tmp_path):
    path = tmp_path / "a.tif"
    check(metaseries(path, [9], unit="Microns"), GRAY, "YX", (0.25, 0.5))
    check(metaseries(path, [9, 7, 5]), np.stack([GRAY] * 3), "ZYX", (2, 0.25, 0.5))
    assert ImageReader().image(metaseries(path, [9], "off")).pixel_size() is None
    assert ImageReader("TYX").frames(metaseries(path, [9, 9]))[1].pixel_size() == (
        (0.25, 0.5),
        "µm",
    )


def test_older_versions_state_it_in_tags(tmp_path):
    path, end = tmp_path / "a.tif", 4000
    entries = (3, 1, 4, end, 5, end + 8, 6, end + 16)
    tifffile.imwrite(path, GRAY, extratags=[(33628, 4, 8, entries, True)], metadata=None)
    # The tag counts pairs of an ID and a value or its place.
    data = path.read_bytes().replace(*(struct.pack("<HHI", 33628, 4, n) for n in (8, 4)))
    path.write_bytes(data.ljust(end, b"\0") + struct.pack("<5I3s", 1, 2, 1, 4, 3, b"um"))
    check(path, GRAY, "YX", (0.25, 0.5))


def test_ilastik_states_a_unit_for_each_axis(tmp_path):
    sizes = {"t": (0, ""), "z": (0, ""), "y": (250, "nanometers"), "x": (0.5, "μm"), "c": (0, "")}
    with h5py.File(tmp_path / "a.h5", "w") as file:
        data = file.create_dataset("exported_data", data=GRAY[None, None, ..., None])
        tags = [{"key": key, "resolution": size} for key, (size, _) in sizes.items()]
        data.attrs["axistags"] = json.dumps({"axes": tags})
        data.attrs["axis_units"] = json.dumps({key: unit for key, (_, unit) in sizes.items()})
    check(tmp_path / "a.h5", GRAY, "YX", (0.25, 0.5))
    units = {"unit": "\\u03BCm", "yunit": "pm"}
    tifffile.imwrite(tmp_path / "a.tif", GRAY, imagej=True, resolution=(2, 4e-6), metadata=units)
    check(tmp_path / "a.tif", GRAY, "YX", (0.25, 0.5))


def test_ome_zarr_is_read_up_to_06_and_else_named(tmp_path):
    group = zarr.create_group(path := tmp_path / "a.zarr")
    group.create_array("s0", data=GRAY)
    axes = [{"name": name, "type": "space", "unit": "micrometer"} for name in "yx"]
    steps = [{"type": "scale", "scale": [2, 3]}, {"type": "translation", "translation": [5, 6]}]
    step = {"type": "sequence", "transformations": steps, "output": {"name": "own"}}
    scales = {"coordinateSystems": [{"name": "own", "axes": axes}]}
    scales["datasets"] = [{"path": "s0", "coordinateTransformations": [step]}]
    group.attrs["ome"] = {"version": "0.6", "multiscales": [scales]}
    assert check(path, GRAY, "YX", (2, 3)).origin == (5, 6)
    turned = scales | {"coordinateTransformations": [{"type": "rotation"}]}
    for version, stated in ("0.6", turned), ("1.0", scales):
        group.attrs["ome"] = {"version": version, "multiscales": [stated]}
        with pytest.raises(InputError, match=f"OME-Zarr {version}.*doesn't read"):
            ImageReader().image(path)


def test_a_plates_thumbnails_are_no_wells(tmp_path):
    guid = "0A1B2C3D-0000-1111-2222-333344445555"
    wells = [f"P_B02_s1_w1{guid}.tif", "P_B03.TIF", "e_w1DAPI_s2.TIF", "left_thumb.tif"]
    small = [f"P_B02_s1_w1_thumb{guid}.tif", "P_B03_Thumb.TIF", "e_w1DAPI_thumb_s2.TIF"]
    for name in wells + small:
        (tmp_path / name).touch()
    assert [path.name for path in files_in(tmp_path, [".tif"])] == wells
    picked = FileSelection.of(tmp_path, pick=["P*_thumb*"])
    assert [path.name for path in files_in(tmp_path, [".tif"], selection=picked)] == small[:2]
