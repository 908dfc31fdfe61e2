"""Input unlike anything taught is refused or warned of, and ordinary input is not."""

import numpy as np
import pandas as pd
import pytest
from scipy.ndimage import distance_transform_edt, gaussian_filter
from tifffile import imwrite

from vicinal import ObjectLabeler, PixelLabeler, SequenceLabeler, Tagger, load
from vicinal.evaluation import compare
from vicinal.features import Channels

pytestmark = pytest.mark.xdist_group("familiar")
strict = pytest.mark.filterwarnings("error::UserWarning")
QUICK = {"features": Channels(), "stages": 1, "max_samples": 2000}


def well(cells=8, seed=1, nuclear=False):
    """DNA, a marker that lies around the nuclei unless it is nuclear, and the nuclei's mask."""
    rng = np.random.default_rng(seed)
    elsewhere = np.ones((80, 80), bool)
    elsewhere.flat[rng.integers(elsewhere.size, size=cells)] = False
    distance = distance_transform_edt(elsewhere) if cells else np.full(elsewhere.shape, 99)
    nuclei, rings = distance < 7, (distance >= 7) & (distance < 11)
    light = np.dstack([600.0 * nuclei, 800.0 * (nuclei if nuclear else rings)])
    image = rng.poisson(150 + gaussian_filter(light, 0.6, axes=(0, 1)))
    return image.astype(np.uint16), nuclei.astype(np.uint8)


def write(path, image):
    path.parent.mkdir(exist_ok=True)
    axes = {2: "YX", 3: "CYX", 4: "TCYX"}[image.ndim]
    stored = image if image.ndim == 2 else np.moveaxis(image, -1, -3)
    imwrite(path, stored, imagej=True, metadata={"axes": axes})
    return path


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("wells") / "m.vicinal"
    PixelLabeler(**QUICK).fit(*zip(well(seed=0), well(seed=2), strict=True)).save(path)
    return path


@pytest.fixture
def model(saved):
    return load(saved)


@pytest.mark.parametrize("exposure", [0.7, 1, 1.4])
@pytest.mark.parametrize("cells", [0, 1, 60, 5000])
@strict
def test_any_well_at_a_borne_exposure_is_familiar(model, cells, exposure):
    image = well(cells)[0] * exposure
    model.predict([image, image[20:29, 30:41]])


@pytest.mark.parametrize(
    ("gains", "cause"),
    [
        ((1, 20), "channel 2 has values of"),
        ((0.2, 1), "channel 1 has values of"),
        ((1, 0.001), "channel 2 hardly varies"),
    ],
)
def test_a_refusal_names_the_channel_and_a_setting_overrules_it(model, gains, cause):
    images = [well()[0], well()[0] * gains]
    with pytest.raises(ValueError, match=f"image 1 is .* unlike the training data: {cause}"):
        model.predict(images)
    with pytest.warns(UserWarning, match=cause):
        model.set_params(allow_unfamiliar=True).predict(images)


def test_a_new_combination_of_usual_values_is_warned_of(model):
    with pytest.warns(UserWarning, match="never had together with the others' values"):
        model.predict(well(nuclear=True)[0])


@strict
def test_a_cloud_is_warned_of_by_its_share_of_what_has_data(model):
    image = well()[0].astype(np.float32)
    image[:40], image[40:50] = np.nan, 9000
    with pytest.warns(UserWarning, match=r"is 2\d% unlike"):
        model.predict(image)
    model.predict(image[:40])


def test_scores_warn_once_and_refuse_nothing(model):
    images, masks = [well()[0] * 20] * 2, [well()[1]] * 2
    with pytest.warns(UserWarning, match="1 more is unfamiliar") as said:
        model.score(images, masks)
    assert len(said) == 1


def test_objects_and_dask_arrays_are_checked(model):
    image, mask = well()
    with pytest.raises(ValueError, match="unlike the training data"):
        ObjectLabeler(**QUICK).fit(*well(seed=0)).predict(image * 20)
    lazy = model.predict(pytest.importorskip("dask.array").from_array(image * 20))
    assert lazy.shape == mask.shape
    with pytest.raises(ValueError, match="unlike the training data"):
        lazy.compute(scheduler="synchronous")


def test_a_folder_goes_on_with_one_warning_and_a_column(saved, vicinal, tmp_path):
    wells = {"a": well(), "b": well(nuclear=True), "c": well(seed=3, nuclear=True)}
    for name, (image, _) in (wells | {"d": (well()[0] * 20, None)}).items():
        write(tmp_path / "in" / f"{name}.tif", image)
    command = "predict", saved, tmp_path / "in", "-o", tmp_path / "out"
    command += "--summary", tmp_path / "s.csv", "--class", "1"
    status, _, said = vicinal._run(command)
    assert (status, said.count("Warning")) == (2, 1)
    assert "d.tif is 100% unlike" in said
    assert sorted(path.stem for path in (tmp_path / "out").glob("*.tif")) == [*wells]
    before = pd.read_csv(tmp_path / "s.csv")["unfamiliar"].tolist()
    assert before[0] == 0 and all(0.05 < share < 0.3 for share in before[1:])
    assert "Resuming: 3" in vicinal.warns(*command, "--allow-unfamiliar")
    assert pd.read_csv(tmp_path / "s.csv")["unfamiliar"].tolist() == [*before, 1]


def test_time_points_are_judged_together_and_numbered_as_in_the_table(saved, vicinal, tmp_path):
    image, options = well()[0], ("-o", tmp_path / "o.tif", "--summary", tmp_path / "s.csv")
    path = write(tmp_path / "t.tif", np.stack([image, image, image * 20]))
    assert "time 2 is 100%" in vicinal.warns("predict", saved, path, *options, "--class", "1")
    assert pd.read_csv(tmp_path / "s.csv").set_index("time")["unfamiliar"].idxmax() == 2
    write(path, np.stack([image, image * 20, image * 20]))
    assert "t.tif is 67%" in vicinal.refuses("predict", saved, path, *options)


def recording(people=4, seed=0, activities=("stand", "lie", "walk") * 2):
    """An accelerometer in milli-g."""
    rng = np.random.default_rng(seed)
    labels = np.tile(np.repeat(activities, 60), people)
    person = np.arange(len(labels)) * people // len(labels)
    x = rng.normal(np.where(labels == "lie", 0, 1000), np.where(labels == "walk", 300, 20))
    z = rng.normal(950 * (labels == "lie") + rng.normal(0, 60, people)[person], 20)
    return pd.DataFrame({"person": person, "x": x, "z": z}), labels


@pytest.fixture(scope="module")
def sensor():
    return SequenceLabeler(sequence="person", stages=1, folds=2, lookahead=0).fit(*recording())


@strict
def test_a_recording_in_other_units_is_refused_but_not_one_of_one_activity(sensor):
    for activity in "stand", "lie", "walk":
        sensor.predict(recording(1, 5, [activity])[0])
    table = recording(1, 5)[0]
    with pytest.raises(ValueError, match=r"column 'z' hardly varies.*other units"):
        sensor.predict(table.assign(z=table["z"] / 1000))
    with pytest.raises(ValueError, match="column 'x' has values of"):
        sensor.predict(table.assign(x=table["x"] * 1000))


@strict
def test_a_stream_is_refused_at_its_start_and_later_warned_of_once(sensor):
    table = recording(3, 5)[0].assign(person=0)
    other, stream = table.assign(z=table["z"] / 1000), sensor.stream()
    with pytest.raises(ValueError, match="column 'z'"):
        stream.push(other)
    np.testing.assert_array_equal(stream.push(table), sensor.predict(table))
    with pytest.warns(UserWarning, match="column 'z'"):
        stream.push(other)
    stream.push(other)
    stream.flush()


@strict
def test_a_comparison_scores_an_unfamiliar_fold():
    table, labels = recording(3)
    table.loc[table["person"] == 2, "x"] *= 1000
    model = SequenceLabeler(sequence="person", stages=1, folds=2, neighbors=0)
    compare(model, table, labels, methods=["HMM"], cv=3)


def items(seed):
    table = pd.DataFrame(np.random.default_rng(seed).normal(5, 1, (60, 2)), columns=["a", "b"])
    table.insert(0, "kind", ["u", "v"] * 30)
    return table.round(4), np.where(table["a"] > 5, "big", "small")


@strict
def test_a_table_to_tag_is_refused_unless_it_has_only_a_few_rows():
    tagger, table = Tagger().fit(*items(0)), items(1)[0]
    tagger.predict(table)
    with pytest.raises(ValueError, match="column 'b' has values of"):
        tagger.predict(table.assign(b=table["b"] * 100))
    with pytest.warns(UserWarning, match="column 'b'"):
        tagger.predict(table.assign(b=500)[:1])


def test_evaluate_recognizes_training_images(saved, vicinal, tmp_path):
    def add(seed):
        for folder, array in zip("im", well(seed=seed), strict=True):
            write(tmp_path / folder / f"{seed}.tif", array)
        return "evaluate", saved, tmp_path / "i", tmp_path / "m"

    assert "was trained on the labeled data" in vicinal.warns(*add(0))
    assert vicinal.reports(*add(1))["training_share"] == pytest.approx(0.5, abs=0.05)
    (tmp_path / "i" / "0.tif").unlink()
    (tmp_path / "m" / "0.tif").unlink()
    assert not vicinal.warns(*add(1))


def test_other_labels_on_a_training_image_are_new_data(vicinal, tmp_path):
    image, mask = well()
    is_left = np.arange(80) < 40
    left, right = (np.where(side, mask, 9).astype(np.uint8) for side in (is_left, ~is_left))
    PixelLabeler(**QUICK, ignore_label=9).fit(image, left).save(tmp_path / "m")
    command = "evaluate", tmp_path / "m", write(tmp_path / "i.tif", image)
    assert vicinal.reports(*command, write(tmp_path / "l.tif", left))["training_share"] == 1
    assert vicinal.reports(*command, write(tmp_path / "r.tif", right))["training_share"] == 0


def test_evaluate_recognizes_training_rows(sensor, vicinal, tmp_path):
    def share(*tables):
        pd.concat(tables).to_csv(tmp_path / "t.csv", index=False)
        return vicinal.reports("evaluate", tmp_path / "m", tmp_path / "t.csv")["training_share"]

    sensor.save(tmp_path / "m")
    old, new = (table.assign(label=labels) for table, labels in (recording(), recording(1, 5)))
    new["person"] = 9
    assert (share(old), share(new), share(new, old[old["person"] == 2])) == (1, 0, 0.5)
    Tagger().fit(*items(0)).save(tmp_path / "m")
    old, new = (table.assign(tags=tags) for table, tags in (items(0), items(1)))
    assert (share(old), share(new), share(new, old[:20])) == (1, 0, 0.25)
