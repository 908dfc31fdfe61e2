"""The deep switch, with tiny backbones of random weights, and once with the real one."""

import json
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from skimage import data
from skimage.measure import label

from vicinal import ObjectLabeler, PixelLabeler, Tagger, load
from vicinal.deep import backbone, network
from vicinal.kernels.pointwise import lab
from vicinal.labeling import summarize
from vicinal.lattice import geometry
from vicinal.stack.stages import network as network_stage
from vicinal.stack.stages.probe import ToRGB, Whitened, Windows

torch = pytest.importorskip("torch")
transformers = pytest.importorskip("transformers")
pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("deep")]

FIXTURES = Path(__file__).parents[1] / "fixtures"
TINY = FIXTURES / "backbone"
QUICK = {"deep": True, "backbone": str(TINY), "max_samples": 1500, "folds": 2, "scaling": "fixed"}


@pytest.fixture(autouse=True)
def _few_steps(monkeypatch):
    monkeypatch.setattr(network_stage, "_STEPS", 10)


@pytest.fixture(scope="module")
def saved():
    return load(FIXTURES / "format2/deep/pixels.vicinal").set_params(backbone=TINY)


@pytest.mark.parametrize("name", ["pixels", "windows", "tags"])
def test_a_saved_model_gives_its_old_answers(name, monkeypatch):
    monkeypatch.setattr(backbone, "has_bfloat16", lambda device: False)
    saved = load(FIXTURES / f"format2/deep/{name}.vicinal").set_params(backbone=TINY)
    old = np.load(FIXTURES / f"format2/deep/{name}.npz")
    # PyTorch's last digits depend on the processor, and may tip a tree's threshold.
    assert np.abs(saved.predict_proba(old["image"]) - old["probabilities"]).mean() < 1e-3


def test_tiled_equals_whole_on_any_number_of_threads(saved, blobs, monkeypatch):
    image = blobs((170, 300), seed=5)[0]
    whole = saved.set_params(n_jobs=1).predict_proba(image)
    monkeypatch.setattr(geometry, "TILE_SAMPLES", 70 * 70)
    assert np.array_equal(saved.set_params(n_jobs=2).predict_proba(image), whole)


def test_windows_leave_no_seams(blobs):
    model = PixelLabeler(stages=1, **QUICK).fit(*blobs((64, 64), noise=0.3))
    ramp = np.tile(np.linspace(0, 1, 500, dtype=np.float32), (40, 1))
    steps = np.abs(np.diff(model.predict_proba(ramp)[20, :, 1]))
    cell = model._stack.stages[0].model.cell
    windows = Windows(500, cell, even=True)
    tokens = [*windows.starts[1:], *np.add(windows.starts[:-1], windows.size)]
    edges = np.add.outer(np.multiply(tokens, cell), [-1, 0]).ravel()
    assert 0 < steps[edges].max() <= np.delete(steps, edges).max()


@pytest.mark.parametrize(
    ("shape", "channels", "dtype"),
    [((40, 44), None, np.uint16), ((40, 44), 6, np.float32), ((4, 30, 34), None, np.float32)],
)
def test_any_kind_of_image(blobs, shape, channels, dtype):
    pairs = [blobs(shape, seed, noise=0.4, channels=channels) for seed in range(4)]
    images = [(2000 + 500 * image).clip(0).astype(dtype) for image, _ in pairs]
    masks = [mask for _, mask in pairs]
    model = PixelLabeler(**QUICK).fit(images[:3], masks[:3])
    assert model.score(images[3], masks[3]) > 0.8
    assert (np.diff(model.stage_scores_[: model.n_stages_]) > -0.02).all()
    assert model.predict(images[3][..., :3, :2] if channels is None else images[3][:3, :2]).size


def test_the_same_seed_gives_the_same_network(blobs):
    image, mask = blobs((64, 64))
    models = [PixelLabeler(**QUICK, n_jobs=n).fit(image, mask) for n in (1, 2)]
    assert np.array_equal(models[0].stage_scores_, models[1].stage_scores_)


def test_a_convolutional_backbone(blobs, tmp_path):
    torch.manual_seed(0)
    sizes = {"embedding_size": 8, "hidden_sizes": [8, 16, 16], "depths": [1, 1, 1]}
    transformers.ResNetModel(transformers.ResNetConfig(**sizes)).save_pretrained(tmp_path)
    image, mask = blobs((160, 160), noise=0.2)
    model = PixelLabeler(stages=1, **QUICK | {"backbone": tmp_path}).fit(image, mask)
    assert model.score(image, mask) > 0.5
    model.save(tmp_path / "m.vicinal")
    assert np.array_equal(load(tmp_path / "m.vicinal").predict(image), model.predict(image))


def test_another_pixel_size_is_labeled_at_the_trainings(blobs):
    image, mask = blobs((48, 48), noise=0.2)
    model = PixelLabeler(**QUICK).fit(image, mask, spacing=(2, 2))
    finer = model.predict_proba(np.kron(image, np.ones((3, 3))), spacing=(2 / 3, 2 / 3))
    assert np.abs(finer[1::3, 1::3] - model.predict_proba(image)).mean() < 1e-3


def test_objects(blobs):
    pairs = [blobs((64, 64), seed, n_classes=4, noise=0) for seed in range(3)]
    images, masks = zip(*(((mask == 1) * 1.0, label(mask == 1)) for _, mask in pairs), strict=True)
    assert ObjectLabeler(**QUICK).fit(images, masks).score(images, masks) > 0.7


def test_more_strokes_need_no_new_tokens(blobs, monkeypatch):
    image, mask = blobs((64, 64), noise=0.3)
    model = PixelLabeler(ignore_label=0, **QUICK)
    model.fit(image, (mask + 1) * (np.arange(64) % 24 == 3))
    monkeypatch.setattr(backbone.Backbone, "tokens", None)
    model.fit(image, (mask + 1) * (np.arange(64) % 24 % 12 == 3))
    assert (model.predict(image) == mask + 1).mean() > 0.85


def test_other_or_missing_weights_are_named(saved, blobs, tmp_path, monkeypatch):
    image = blobs()[0]
    other = transformers.AutoModel.from_pretrained(TINY)
    other.layernorm.bias.data += 1
    other.save_pretrained(tmp_path / "other")
    model = load(FIXTURES / "format2/deep/pixels.vicinal")
    with pytest.raises(ValueError, match=r"not those that the model was fitted with.*backbone="):
        model.set_params(backbone=tmp_path / "other").predict(image)

    def offline(*_, **__):
        raise OSError

    monkeypatch.setattr("huggingface_hub.snapshot_download", offline)
    with pytest.raises(ValueError, match="hf download tiny --local-dir FOLDER"):
        model.set_params(backbone="auto").predict(image)
    (tmp_path / "pickled").mkdir()
    shutil.copy(TINY / "config.json", tmp_path / "pickled")
    torch.save(other.state_dict(), tmp_path / "pickled/pytorch_model.bin")
    with pytest.raises(ValueError, match="safetensors"):
        backbone.folder_of(str(tmp_path / "pickled"), None)


def test_nothing_imports_torch_without_the_switch():
    code = f"""
import sys
import time, numpy as np, vicinal
mask = np.arange(900).reshape(30, 30) > 400
vicinal.PixelLabeler(stages=1).fit(mask * 1.0, mask).predict(mask * 1.0)
vicinal.load({str(FIXTURES / "format2/deep/pixels.vicinal")!r})
sys.exit("torch" in sys.modules or "huggingface_hub" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_lab_goes_back_to_rgb():
    rgb = np.random.default_rng(0).random((3, 999), np.float32)
    assert np.allclose(ToRGB(None).picture(lab(rgb, 1.0)), rgb, atol=0.01)


@pytest.mark.parametrize("bfloat16", [False, True])
def test_a_network_learns_and_keeps_it_when_frozen(bfloat16, monkeypatch):
    monkeypatch.setattr(backbone, "has_bfloat16", lambda device: bfloat16)
    inputs = np.random.default_rng(0).normal(size=(2, 12, 12, 1)).astype(np.float32)
    codes = (np.roll(inputs[..., 0], 1, axis=2) > 0).astype(np.int16)
    trainee = network.NetworkTrainer(1, np.ones(2), [0], "cpu")
    trainee.learn([(inputs, np.zeros((2, 12, 12, 2)), codes)] * 80, np.linspace(0, 1, 80))
    found = network.correction(trainee.frozen(), inputs[0], "cpu")
    assert (found.argmax(axis=0) == codes[0]).mean() > 0.95


def test_the_probe_finds_what_scikit_learn_finds():
    from scipy.special import softmax
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(0)
    rows = rng.normal(size=(400, 6)) @ rng.normal(size=(6, 6)) + 3
    codes = (rows[:, :3] + rng.gumbel(size=(400, 3))).argmax(axis=1)
    found = Whitened(rows).fit(np.arange(400), np.eye(3)[codes].T[:, None], 0.01)[:, 0]
    expected = LogisticRegression(C=1 / 4, tol=1e-8, max_iter=999).fit(rows, codes)
    ours = softmax(rows @ found[:, :-1].T + found[:, -1], axis=1)
    assert np.allclose(ours, expected.predict_proba(rows), atol=2e-3)


def test_tags_come_with_a_confidence(vicinal, tmp_path):
    rng = np.random.default_rng(0)
    for name, color in ("red", (200, 30, 30)), ("blue", (30, 30, 200)), ("new", (115, 30, 115)):
        (folder := tmp_path / ("new" if name == "new" else f"known/{name}")).mkdir(parents=True)
        for n in range(8):
            picture = (color + rng.integers(40, size=(20, 24, 3))).astype(np.uint8)
            Image.fromarray(picture).save(folder / f"{name}{n}.png")
    shutil.copy(tmp_path / "known/red/red0.png", tmp_path / "new")
    model, deep = tmp_path / "m.vicinal", ("--deep", "--set", f"backbone={TINY}")
    assert "model is " in vicinal.succeeds("fit", "tags", tmp_path / "known", *deep, "-o", model)
    vicinal.succeeds("predict", model, tmp_path / "new", "-o", tmp_path / "a.csv")
    surest = pd.read_csv(tmp_path / "a.csv").sort_values("confidence").iloc[-1]
    assert (surest.file, surest.predicted) == ("red0.png", "red")
    with pytest.raises(ValueError, match="describes images"):
        Tagger(deep=True).fit(np.eye(4), ["a", "b"] * 2)


def test_the_real_backbone_tells_textures_apart():
    def mosaic(at, mask):
        return np.where(mask, data.brick()[at:, at:][:98, :98], data.gravel()[at:, at:][:98, :98])

    left, top = np.indices((98, 98)) < 49
    model = PixelLabeler(deep=True, stages=1, folds=2).fit(mosaic(0, left), left)
    assert model.score(mosaic(200, top), top) > 0.85


@pytest.mark.parametrize(
    ("stated", "expected"),
    [
        ({"do_normalize": False, "image_mean": None, "image_std": None}, 0.4),
        ({"do_normalize": False, "do_rescale": False}, 102),
        ({"image_mean": [0.5] * 3, "image_std": [0.25] * 3}, -0.4),
        ({"image_mean": 1, "image_std": 1, "rescale_factor": 1 / 127.5}, -0.2),
    ],
)
def test_a_backbone_gets_pictures_scaled_as_its_processor_states(stated, expected, tmp_path):
    shutil.copytree(TINY, tmp_path / "own")
    (tmp_path / "own" / "preprocessor_config.json").write_text(json.dumps(stated))
    own, seen = backbone.Backbone.named(tmp_path / "own", "cpu"), []

    def look(module, given):
        if isinstance(module, torch.nn.Conv2d):
            seen.append(float(given[0].mean()))

    with torch.nn.modules.module.register_module_forward_pre_hook(look):
        own.tokens(np.full((3, 32, 32), 0.4, np.float32), (4, 4))
    assert seen[0] == pytest.approx(expected, rel=0.01)


def test_threads_take_turns_at_a_gpu_and_pytorch_starts_none_of_its_own(blobs, monkeypatch):
    monkeypatch.setattr(backbone, "is_accelerator", lambda device: True)
    convolve, inside, crowds, threads = torch.nn.functional.conv2d, [], [], []

    def watched_convolution(*given, **named):
        inside.append(None)
        time.sleep(0.001)  # lets another thread in, if it can get in
        crowds.append(len(inside))
        threads.append(torch.get_num_threads())
        inside.pop()
        return convolve(*given, **named)

    monkeypatch.setattr(torch.nn.functional, "conv2d", watched_convolution)
    images, masks = zip(*(blobs((48, 48), seed) for seed in range(2)), strict=True)
    PixelLabeler(n_jobs=8, **QUICK).fit(images, masks).predict(images)
    assert len(crowds) > 100
    assert set(crowds) == set(threads) == {1}


def test_a_users_lightgbm_starts_no_threads_beside_pytorch(blobs, monkeypatch):
    import lightgbm

    construct, threads = lightgbm.Dataset.construct, []

    def watched(table):
        threads.append(table.params["num_threads"])
        return construct(table)

    monkeypatch.setattr(lightgbm.Dataset, "construct", watched)
    trees = lightgbm.LGBMClassifier(n_estimators=2)
    PixelLabeler(trees, stages=1, folds=2, n_jobs=8).fit(*blobs())
    assert set(threads) == {1}


@pytest.mark.parametrize("is_kept", [False, True])
def test_networks_learn_from_all_labels_only_if_their_stage_is_kept(blobs, monkeypatch, is_kept):
    steps, learn = [], network.NetworkTrainer.learn

    def counted(trainer, batches, progress):
        steps.extend(progress)
        learn(trainer, batches, progress)

    monkeypatch.setattr(network.NetworkTrainer, "learn", counted)
    monkeypatch.setattr(
        "vicinal.stack.fit.is_worth_keeping",
        lambda scores, corrects: is_kept if steps else len(scores) == 1,
    )
    images, masks = zip(*(blobs((48, 48), seed) for seed in range(2)), strict=True)
    model = PixelLabeler(**QUICK).fit(images, masks)
    assert (summarize(model)["classifiers"][-1] == "network") == is_kept
    assert len(steps) == 2 * (20 if is_kept else 10)
