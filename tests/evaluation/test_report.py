import re
import subprocess
import sys
from base64 import b64decode
from dataclasses import replace
from html.parser import HTMLParser
from io import BytesIO
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageColor

from vicinal.evaluation.cross_validation import MethodResult, tabulate
from vicinal.evaluation.report import ERROR, UNSCORED, ClassColors, write_report
from vicinal.evaluation.scorer import ConfusionByStage
from vicinal.labeling.pixels.scoring import count_pixels
from vicinal.labeling.sequences.scoring import score_sequences
from vicinal.lattice.axes import Axes, as_raster
from vicinal.metrics import Confusion

KINDS = ["pixels", "sequences"]
PLAIN = ["a", "b", "c", "d", "e", "f"]
ODD = ["<script>x</script>", "a&b &lt;", "$x^$", "\"><i title='", "海岸 שלום", "{{ 1 + 1 }}"]


class Page(HTMLParser):
    """Parses a page into ``root``, and insists that its tags nest."""

    def __init__(self, path):
        super().__init__()
        self.builder = ElementTree.TreeBuilder()
        self.open = []
        self.feed(path.read_text(encoding="utf-8"))
        assert not self.open
        self.root = self.builder.close()

    def handle_starttag(self, tag, attributes):
        self.builder.start(tag, dict(attributes))
        self.open.append(tag)
        if tag in ("meta", "img"):
            self.handle_endtag(tag)

    def handle_endtag(self, tag):
        assert self.open.pop() == tag
        self.builder.end(tag)

    def handle_data(self, data):
        self.builder.data(data)


def text(element):
    return "".join(element.itertext()).strip()


def section(page, name):
    return page.find(f".//section[@id='{name}']")


def rows(element):
    return [[text(cell) for cell in row] for row in element.iter("tr")]


def decoded(image):
    return BytesIO(b64decode(image.get("src").partition(",")[2]))


def covered(path, columns):
    """Return the height of an SVG path of rectangles in each column."""
    heights = np.zeros(columns)
    for start, height, end in re.findall(r"M(\d+) 1v-([\d.]+)H(\d+)V1z", path.get("d")):
        heights[int(start) : int(end)] = float(height)
    return heights


def assessed(kind, names=PLAIN, noise=0.3):
    """Return a two-stage assessment whose classes, cases and features all have these names."""
    rng = np.random.default_rng(0)
    shape = (12, 20) if kind == "pixels" else (240,)
    images, sequences = ConfusionByStage("pixels", "mean IoU", Confusion.mean_iou), []
    for name in names:
        truth, guess = rng.choice(names, (2, *shape))
        stages = [np.where(rng.random(shape) < p, guess, truth) for p in (0.6, noise)]
        picture = rng.random(shape) if kind == "pixels" else None
        scored = rng.random(shape) < 0.9
        if kind == "pixels":
            image, mask = (
                as_raster(picture, name),
                as_raster(np.ma.array(truth, mask=~scored), name),
            )
            images.add(name, *count_pixels(image, mask, Axes("YX", shape), stages, names, None))
        else:
            sequences.append((name, truth, stages, scored))
    scores = images.result() if kind == "pixels" else score_sequences(sequences)[0]
    return replace(scores, influences=[dict(zip(names, rng.random(len(names)), strict=True))] * 2)


def compared(kind, names=PLAIN):
    records = {}
    for index, name in enumerate(names):
        assessment = assessed(kind, names, noise=0.1 * (index + 1))
        scores = assessment.case_scores
        records[name] = MethodResult(assessment, scores.std(), scores, 1.5 + index, 0.25)
    skipped = {name: name for name in names[1:]}
    return tabulate(records, skipped, names[0], names[-1], "image")


@pytest.fixture
def page_of(tmp_path):
    def write_and_parse(result, title="Title", facts=None):
        write_report(tmp_path / "page.html", result, title, facts)
        return Page(tmp_path / "page.html").root

    return write_and_parse


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kind", KINDS)
def test_names_stay_text(page_of, kind):
    def page_with(names):
        return page_of(compared(kind, names), names[0], dict(zip(names, names, strict=True)))

    def markup(page):
        return {(element.tag, *element.attrib) for element in page.iter()}

    page = page_with(ODD)
    assert markup(page) == markup(page_with(PLAIN))
    assert text(page.find(".//title")) == text(page.find(".//h1")) == ODD[0]
    assert [text(each) for each in page.findall(".//footer//dd")] == ODD
    assert ODD[0] in text(section(page, "verdict"))
    for name in ("methods", "metrics", "classes", "confusion", "influences"):
        assert {row[0] for row in rows(section(page, name))[1:]} == set(ODD)
    assert {text(each) for each in page.findall(".//figcaption/bdi")} == set(ODD)
    assert {text(each) for each in page.iter("li")} == {*ODD, "wrong", "not scored"}
    diagram = ElementTree.parse(decoded(section(page, "ranks").find("img")))
    labels = {each.text.rpartition(" (")[0] for each in diagram.findall(".//{*}text")}
    assert labels >= set(ODD)


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_needs_nothing_else(page_of, kind):
    page = page_of(compared(kind))
    source = ElementTree.tostring(page, encoding="unicode")
    addresses = re.findall(r'(?:src="|href="(?!#)|url\()(.{5})', source)
    assert set(addresses) == {"data:"}
    assert not re.search(r"://|@import|<script|<link", source)


@pytest.mark.parametrize("kind", KINDS)
def test_the_numbers_are_the_assessments(page_of, kind):
    assessment = assessed(kind)
    page = page_of(assessment)

    def numbers(cells):
        return pytest.approx([float(cell.replace(",", "")) for cell in cells], abs=5.01e-4)

    tiles = section(page, "scores").findall("dl/div")
    assert list(assessment.scores) == [text(tile[0]) for tile in tiles]
    assert list(assessment.scores.values()) == numbers(text(tile[1]) for tile in tiles)
    _, first, second = rows(section(page, "stages"))
    before, after = assessment.stage_scores
    assert [before, after, after - before] == numbers([first[1], *second[1:]])
    for name, *cells in rows(section(page, "classes"))[1:]:
        assert assessment.by_class.loc[name].tolist() == numbers(cells)
    shown = rows(section(page, "confusion"))[1:]
    for counts, (_, *cells) in zip(assessment.stages[-1].counts, shown, strict=True):
        assert cells == [f"{100 * n / counts.sum():.1f} {n}" if n else "" for n in counts]
    for name, cases in (("best", assessment.best), ("worst", assessment.worst)):
        assert [text(each) for each in section(page, name).iter("figcaption")] == [
            f"{case.name} {assessment.metric}: {case.score:.3f}" for case in cases
        ]


def test_a_comparison_leads_with_its_verdict_and_pictures(page_of):
    comparison = compared("pixels", PLAIN + list("ghij"))
    comparison.table.loc["b", "p_value"] = 0.2
    page = page_of(comparison)
    (verdict, pictures, *_), methods = page.findall(".//section"), section(page, "methods")
    assert pictures.find(".//img") is not None
    assert [text(each) for each in verdict.iter("p")] == comparison.verdict
    shown = rows(methods)[1:]
    for cells, row in zip(shown, comparison.table.itertuples(), strict=True):
        assert cells[:3] == [row.Index, f"{row.score:.3f}", f"± {row.spread:.3f}"]
        assert cells[3] == f"{row.mean_rank:.2f}"
        assert cells[6:] == [f"{row.fit_seconds} s", "0.25 s"]
    p = comparison.table.p_value["c"]
    assert [cells[4:6] for cells in shown[:3]] == [["–", "–"], ["0.200", "no"], [f"{p:.3f}", "yes"]]
    for name, *cells in rows(section(page, "metrics"))[1:]:
        assert cells == [f"{each:.3f}" for each in comparison.assessments[name].scores.values()]


def test_one_method_on_one_sequence_has_no_ranks(page_of):
    page = page_of(compared("sequences", ["only"]))
    assert section(page, "ranks") is None
    assert len(page.findall(".//figure")) == 1


def test_overlays_mark_exactly_the_wrong_and_the_unscored_pixels(page_of):
    assessment = assessed("pixels")
    figures = page_of(assessment).findall(".//figure")
    for case, figure in zip(assessment.best + assessment.worst, figures, strict=True):
        legend = {
            text(each): ImageColor.getrgb(each[0].get("style").removeprefix("background:"))
            for each in figure.iter("li")
        }
        truth, predicted, errors = (
            np.array(Image.open(decoded(each)))[..., :3] for each in figure.iter("img")
        )
        wrong = case.scored & (case.truth != case.predicted)
        assert np.array_equal((errors == legend["wrong"]).all(-1), wrong)
        for layer in (truth, errors):
            assert np.array_equal((layer == legend["not scored"]).all(-1), ~case.scored)
        for name in PLAIN:
            assert np.array_equal((predicted == legend[name]).all(-1), case.predicted == name)
            is_true = case.scored & (case.truth == name)
            assert np.array_equal((truth == legend[name]).all(-1), is_true)


def test_ribbons_show_each_row_of_a_short_sequence(page_of):
    assessment = assessed("sequences")
    case = assessment.best[0]
    truth, predicted, (scored, wrong) = page_of(assessment).find(".//figure").iter("svg")
    assert np.array_equal(covered(scored, 240), case.scored)
    assert np.array_equal(covered(wrong, 240), case.scored & (case.truth != case.predicted))
    for ribbon, labels in (
        (truth, np.where(case.scored, case.truth, "")),
        (predicted, case.predicted),
    ):
        assert [text(band) for band in ribbon] == PLAIN
        for band in ribbon:
            assert np.array_equal(covered(band, 240), labels == text(band))


def test_a_long_ribbon_keeps_a_single_wrong_row(page_of):
    assessment = assessed("sequences")
    truth = np.repeat(["a", "b"], 100_000)
    predicted = truth.copy()
    predicted[[12_345, *range(150_000, 150_200)]] = "c"
    case = replace(
        assessment.best[0], truth=truth, predicted=predicted, scored=np.ones(len(truth), bool)
    )
    page = page_of(replace(assessment, best=[case]))
    heights = covered(page.find(".//path[@class='wrong']"), 1000)
    assert np.flatnonzero(heights).tolist() == [12_345 // 200, 750]
    assert 0.25 < heights[12_345 // 200] < heights[750] == 1


def test_context_is_in_scale_order_and_features_by_influence(page_of):
    features = {f"column {index}": index / 100 for index in range(20)} | {"appearance": 0.5}
    context = {"context, step 16": 0.3, "context, step 2": 0.1, "context, step 1e+03": 0.2}
    assessment = replace(assessed("sequences"), influences=[features, context | {"column 0": 0.4}])
    scales, top = map(rows, section(page_of(assessment), "influences").iter("table"))
    assert scales == [
        ["Scale", "Stage 2"],
        ["context, step 2", "0.100"],
        ["context, step 16", "0.300"],
        ["context, step 1e+03", "0.200"],
    ]
    assert top[1:4] == [
        ["appearance", "0.500", "–"],
        ["column 0", "0.000", "0.400"],
        ["column 19", "0.190", "–"],
    ]
    assert len(top) == 1 + 12


def test_a_hundred_classes_have_their_own_colors_and_cells(page_of, tmp_path):
    truth, predicted = np.random.default_rng(0).integers(100, size=(2, 50_000))
    page = page_of(score_sequences([("long", truth, [predicted], np.ones(len(truth), bool))])[0])
    counts = [int(cell.get("title", 0)) for cell in section(page, "confusion").iter("td")]
    assert counts == pd.crosstab(truth, predicted).to_numpy().ravel().tolist()
    assert len({*ClassColors(range(100)).colors, ERROR, UNSCORED}) == 102
    assert (tmp_path / "page.html").stat().st_size < 1e6


def test_matplotlib_is_imported_only_to_draw():
    code = "import sys, vicinal.evaluation.report; sys.exit('matplotlib' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
