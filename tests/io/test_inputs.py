from pathlib import Path

import pytest

from vicinal.errors import InputError, Note
from vicinal.io.inputs import pair_files, read_groups

pytestmark = pytest.mark.filterwarnings("ignore::vicinal.errors.Note")


def folder_of(path, *names):
    path.mkdir()
    for name in names:
        (path / name).touch()
    return path


def test_files_pair_by_stem_and_strays_are_skipped(tmp_path):
    images = folder_of(tmp_path / "i", "b.1.nii.gz", "a.JPG", "c.ome.tif", "._a.jpg", "Thumbs.db")
    masks = folder_of(tmp_path / "m", "a.png", "b.1.NII", "c.tiff", "spare.png")
    assert [(image.name, mask.name) for image, mask in pair_files(images, masks).items()] == [
        ("a.JPG", "a.png"),
        ("b.1.nii.gz", "b.1.NII"),
        ("c.ome.tif", "c.tiff"),
    ]


def test_two_single_files_pair_whatever_their_names(tmp_path):
    folder = folder_of(tmp_path / "f", "a.jpg", "b.png")
    assert pair_files(folder / "a.jpg", folder / "b.png") == {folder / "a.jpg": folder / "b.png"}


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.png", "b.png"], r"b\.png has no mask"),
        (["a.png", "a.jpg"], "same stem"),
        (["notes.txt"], "no files of these formats"),
    ],
)
def test_an_unclear_pairing_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        pair_files(folder_of(tmp_path / "i", *names), folder_of(tmp_path / "m", "a.png"))


def test_groups_are_found_by_stem(tmp_path):
    groups = tmp_path / "groups.csv"
    groups.write_text("file,group\ntrain/b.jpg,007\na.1,NA\nspare.jpg,x\n")
    assert read_groups(groups, [Path("a.1.png"), Path("b.jpg")]) == ["NA", "007"]
    with pytest.raises(InputError, match=r"no group for c\.png"):
        read_groups(groups, [Path("c.png")])


def test_an_image_in_two_groups_is_refused(tmp_path):
    (tmp_path / "groups.csv").write_text("file,group\na.png,x\na.png,y\n")
    with pytest.raises(InputError, match="line 3"):
        read_groups(tmp_path / "groups.csv", [Path("a.png")])


def paired(images, masks):
    return {image.name: mask.name for image, mask in pair_files(images, masks).items()}


def test_masks_may_have_an_ending_but_an_equal_stem_comes_first(tmp_path):
    images = folder_of(tmp_path / "i", "a.jpg", "b.jpg", "c.jpg", "c_seg.jpg")
    masks = folder_of(
        tmp_path / "m", "a_Mask.PNG", "b.png", "b_gt.png", "c-labels.tif", "c_seg.png"
    )
    assert paired(images, masks) == {
        "a.jpg": "a_Mask.PNG",
        "b.jpg": "b.png",
        "c.jpg": "c-labels.tif",
        "c_seg.jpg": "c_seg.png",
    }
    (masks / "a_seg.png").touch()
    with pytest.raises(InputError, match="could both be the mask"):
        pair_files(images, masks)


def test_endings_tell_masks_from_images_in_one_folder(tmp_path):
    folder = folder_of(tmp_path / "f", "a.jpg")
    with pytest.raises(InputError, match="both images and masks"):
        pair_files(folder, folder)
    (folder / "a_mask.png").touch()
    assert paired(folder, folder) == {"a.jpg": "a_mask.png"}


def test_a_zarr_store_is_an_image(tmp_path):
    images, masks = folder_of(tmp_path / "i"), folder_of(tmp_path / "m", "a_seg.tif")
    store = folder_of(images / "a.ome.zarr", "zarr.json")
    assert paired(images, masks) == paired(store, masks / "a_seg.tif") == {store.name: "a_seg.tif"}


@pytest.mark.parametrize("together", [False, True])
@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{}_image.tif", "{}_mask.tif"),
        ("{}.tif", "{}_cp_masks.png"),
        ("{}_image.tif", "{}_image_cp_masks.png"),
        ("{}_raw.tif", "{}_Simple Segmentation.tif"),
        ("img{}.png", "mask{}.png"),
        ("part_{}.tif", "part_{}_labels.tif"),
        ("scan_{}_sat.jpg", "scan_{}_mask.png"),
        ("t{}.tif", "seg{}.tif"),
        ("case_{}_0000.nii.gz", "case_{}_seg.nii.gz"),
        ("{}.tif", "{}_nuclei_mask.tif"),
    ],
)
def test_the_usual_names_pair(tmp_path, image, mask, together):
    expected = {image.format(n): mask.format(n) for n in ("1", "10", "11", "2")}
    images = folder_of(tmp_path / "i", *expected, *(expected.values() if together else ()))
    masks = images if together else folder_of(tmp_path / "m", *expected.values())
    assert paired(images, masks) == expected


@pytest.mark.parametrize(
    ("images", "masks", "message"),
    [
        ("x.tif", "x_cp_masks.png x_simple_seg.tif", "could both be the mask"),
        ("x_raw.tif x_image.tif", "x_mask.tif", "could be the mask of"),
        ("x_dapi.tif x_gfp.tif", "x_mask.tif", "has no mask"),
        ("x_raw.tif x_img.tif", "x_raw_mask.tif x_raw_cp_masks.png", r"x_img\.tif has no mask"),
        ("train_1.tif train_2.tif", "test_1_mask.tif test_2_mask.tif", "has no mask"),
        ("w1.tif w2.tif", "w1_mask.tif w2_b_mask.tif", r"w2\.tif has no mask"),
        ("w1.tif", "w1_2_mask.tif", "has no mask"),
        ("w1.tif", "w10_mask.tif", "has no mask"),
    ],
)
def test_a_doubtful_name_is_no_pair(tmp_path, images, masks, message):
    with pytest.raises(InputError, match=message):
        pair_files(
            folder_of(tmp_path / "i", *images.split()), folder_of(tmp_path / "m", *masks.split())
        )


def test_all_that_is_left_out_of_a_pairing_is_named(tmp_path):
    images = folder_of(tmp_path / "i", "a.tif", "a_cp_masks.png", "b.docx")
    masks = folder_of(images / "masks", "a.png", "z.png", "b.roi")
    folder_of(images / "more")
    with pytest.warns(Note) as notes:
        assert paired(images, masks) == {"a.tif": "a.png"}
    named = [str(each.message).rpartition(": ")[2] for each in notes]
    assert named == ["b.docx.", "more.", "b.roi.", "a_cp_masks.png.", "z.png."]


def test_an_image_is_not_its_own_mask(tmp_path):
    folder = folder_of(tmp_path / "f", "a.png", "a_mask.png")
    assert paired(folder / "a.png", folder) == {"a.png": "a_mask.png"}
