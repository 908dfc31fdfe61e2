"""Inputs that don't fit in memory: crops in a fit, lazy arrays, and a cluster."""

import os
import signal
from contextlib import suppress
from copy import copy
from dataclasses import replace

import numpy as np
import pytest

from vicinal import PixelLabeler
from vicinal.context import Appearance, Context, EdgeAware, MultiScale, Pyramid, Ridges, Window
from vicinal.features import Channels, Features, FilterBank, Position
from vicinal.labeling.fitted import predictor_of
from vicinal.labeling.pixels import scenes as images
from vicinal.labeling.pixels.memory import divide_memory
from vicinal.lattice import geometry
from vicinal.lattice.fields import Local
from vicinal.learners.ensembles import ExtraTrees
from vicinal.learners.learner import Learner
from vicinal.settings import bytes_of
from vicinal.stack import sampling

da = pytest.importorskip("dask.array")


@pytest.fixture(scope="module", params=[(61, 75), (13, 22, 25)], ids=["2-D", "3-D"])
def case(request, blobs):
    class Own(Context):  # local, so that it reaches a cluster's workers by value
        halo = 1

        def transform(self, maps, inputs):
            return np.pad(maps, [(1, 0)] + [(0, 0)] * (maps.ndim - 1), "edge")[:-1]

    contexts = [Window(1), MultiScale(), MultiScale(3, 2, exact=True), Pyramid(3, 2)]
    contexts += [EdgeAware(), Appearance(), Ridges(), Own()]
    image, mask = blobs(request.param, n_classes=3)
    model = PixelLabeler(context=contexts, features=FilterBank((1, 2)), stages=3, folds=2)
    model.set_params(max_samples=1500).fit(image, mask)
    image[..., 3:9, 10:20] = np.nan
    return model, image, model.predict(image), model.predict_proba(image)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_any_tiles_and_chunks_on_disk_equal_the_whole(case, seed, monkeypatch):
    model, image, labels, probabilities = case
    rng = np.random.default_rng(seed)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", int(rng.integers(500, 3000)))
    monkeypatch.setattr("vicinal.lattice.workspace.MEMORY", int(rng.choice([0, 40_000])))
    lazy = da.from_array(image, tuple(rng.integers(5, 30, image.ndim).tolist()))
    if seed == 0:
        lazy = da.ma.masked_array(da.where(da.isnan(lazy), 1e6, lazy), da.isnan(lazy))
    result = model.predict(lazy)
    assert isinstance(result, da.Array)
    np.testing.assert_array_equal(result.compute(), labels, strict=True)
    np.testing.assert_array_equal(result[5, None, 2::3].compute(), labels[5, None, 2::3])
    np.testing.assert_array_equal(model.predict_proba([lazy])[0].compute(), probabilities)


def test_a_lazy_answer_has_the_inputs_order_of_axes(blobs):
    image, mask = blobs((9, 24, 30), channels=2)
    model = PixelLabeler(features=Channels(), stages=1, axes="ZYXC").fit(image, mask)
    turned = da.from_array(image.transpose(2, 3, 0, 1), 4)
    np.testing.assert_array_equal(
        model.predict_proba(turned, axes="XCZY").compute(),
        model.predict_proba(image).transpose(2, 0, 1, 3),
    )


def test_a_dask_array_is_labeled_only_when_computed_and_only_once(blobs):
    image, mask = blobs((40, 50))
    model, reads = PixelLabeler(features=Channels(), stages=1).fit(image, mask > 0), []
    counted = da.from_array(image, 25).map_blocks(lambda b: reads.append(1) or b, meta=image[:0])
    result, expected = model.predict(counted), model.predict(image).astype(np.uint8)
    model.fit(-image, mask > 0)
    assert not reads
    np.testing.assert_array_equal(result.compute(), expected, strict=True)
    np.testing.assert_array_equal(result[:5].compute(), expected[:5])
    assert len(reads) == counted.npartitions


def test_a_lazy_answer_has_a_type_that_holds_the_label_for_no_data(blobs):
    image, mask = blobs((40, 50))
    model = PixelLabeler(features=Channels(), stages=1).fit(image, mask > 0)
    assert model.predict(da.from_array(image.astype(np.int16))).dtype == bool
    image[:3] = np.nan
    labels = model.predict(da.from_array(image))
    da.store(labels, stored := np.empty(labels.shape, labels.dtype))
    np.testing.assert_array_equal(stored, model.predict(image), strict=True)


@pytest.mark.slow
def test_a_cluster_gives_the_same_labels_though_a_worker_dies(case, cluster, tmp_path):
    model, image, labels, _ = case
    cluster.wait_for_workers(2)
    death = tmp_path / "death"

    class Deadly(Window):
        def _planes(self, maps, inputs):
            def die_once(values):
                with suppress(FileExistsError):
                    death.mkdir()
                    os.kill(os.getpid(), signal.SIGTERM)
                return values

            (planes,) = super()._planes(maps, inputs)
            return [replace(planes, field=Local(die_once, [planes.field], planes.field.count))]

    def tasks_run():
        return cluster.run_on_scheduler(lambda dask_scheduler: dask_scheduler.n_tasks)

    before, model = tasks_run(), copy(model)
    shared = replace(model._stack.shared, contexts=[Deadly(1), *model.context_[1:]])
    model._stack = replace(model._stack, shared=shared)
    result = model.predict(da.from_array(image, 16))
    np.testing.assert_array_equal(result.compute(scheduler=cluster), labels)
    assert death.exists()
    assert tasks_run() > before + 20


@pytest.mark.parametrize("with_parts", [False, True])
def test_a_large_fit_computes_planes_only_near_labels(blobs, monkeypatch, with_parts):
    computed = []

    class Counted(Features):
        def transform(self, image):
            computed.append(image.size)
            return image

    image, mask = blobs((600, 600), noise=1)
    image[:5] = np.nan
    patches = np.full(mask.shape, 9, np.uint8)
    for y, x in [(0, 0), (90, 300), (310, 110), (540, 540), (400, 400), (200, 500)]:
        patches[y : y + 50, x : x + 50] = mask[y : y + 50, x : x + 50]
    monkeypatch.setattr(images, "LARGE_SCENE", 10_000)
    monkeypatch.setattr(sampling, "_BLOCK", 100**2)
    monkeypatch.setitem(sampling._MARGINS, 2, 10)
    model = PixelLabeler(features=Counted(), context=MultiScale(scales=3), stages=2, ignore_label=9)
    model.fit(image, patches, parts=patches if with_parts else None, sample_weight=1.0)
    assert sum(computed) < image.size / 2
    assert model.class_counts_.sum() == (patches[5:] != 9).sum()
    assert model.score(image, mask) > 0.75


def test_a_crop_has_the_planes_of_the_whole(blobs):
    image, mask = blobs((90, 80))
    image += np.linspace(0, 9, 80)  # so that a crop's own levels would differ
    model = PixelLabeler(features=[Channels(), Position()], stages=1).fit(image, mask)
    (scene,), box = predictor_of(model).scenes(image), (slice(0, 1), slice(20, 50), slice(45, 80))
    with predictor_of(model).workspace() as work:
        crop = scene.cropped(box, work)
        for whole, part in zip(scene.view(work).planes(), crop.view(work).planes(), strict=True):
            np.testing.assert_array_equal(
                part.field.read(geometry.whole(crop.shape)), whole.field.read(box)
            )


def test_memory_limits_threads_and_arrays():
    assert [*map(bytes_of, ["2GB", "1.5 g", "512MiB", 10**9])] == [2e9, 1.5e9, 2**29, 1e9]
    threads, arrays = divide_memory("1GB", 64, 2, 1)
    assert 2 <= threads < 8
    assert 0 <= arrays < 650e6
    for memory, message in [("200MB", r"at least \d+MB"), ("lots", "a size such as")]:
        with pytest.raises(ValueError, match=message):
            PixelLabeler(memory=memory).fit(np.eye(9), np.eye(9))


def test_a_limit_on_memory_counts_the_classes(monkeypatch):
    rng, tables, fit = np.random.default_rng(0), [], Learner.fit
    mask = np.kron(rng.permutation(np.arange(256) % 30).reshape(16, 16), np.ones((12, 12), int))

    def with_few_trees(self, examples, *others):
        tables.append(examples.columns.size)
        return fit(ExtraTrees(0, trees=1), examples, *others)

    monkeypatch.setattr(Learner, "fit", with_few_trees)
    model = PixelLabeler(memory="800MB", stages=2, folds=2, features=FilterBank([1]))
    model.fit(rng.normal(mask), mask)
    assert 2e7 < max(tables) < 3.5e7  # all 36,864 pixels would make 8e7
    large = np.kron(mask, np.ones((3, 3), int))
    with pytest.raises(ValueError, match=r"too little.*at least 10\d\dMB"):
        model.fit(rng.normal(large), large)
