import numpy as np
import pytest
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from vicinal.metrics import TagScores

CHAINS = {
    "a": {"a"},
    "a/b": {"a", "a/b"},
    "a/b/c": {"a", "a/b", "a/b/c"},
    "a/bb": {"a", "a/bb"},
    "d": {"d"},
}


def test_agrees_with_scikit_learn():
    random = np.random.default_rng(0)
    truth, predicted = (
        [{tag for tag in CHAINS if random.random() < 0.25} for _ in range(200)] for _ in range(2)
    )
    binary = MultiLabelBinarizer(classes=list(CHAINS)).fit_transform
    closed, specific = [], []
    for sets in (truth, predicted):
        closed.append(binary([set().union(*map(CHAINS.get, tags)) for tags in sets]))
        ends = [{t for t in tags if not any(u.startswith(t + "/") for u in tags)} for tags in sets]
        specific.append(binary(ends))
    scores = TagScores(truth, predicted)
    for ours, theirs in [
        (scores.precision(), metrics.precision_score(*closed, average="micro")),
        (scores.recall(), metrics.recall_score(*closed, average="micro")),
        (scores.micro_f1(), metrics.f1_score(*closed, average="micro")),
        (scores.macro_f1(), metrics.f1_score(*closed, average="macro")),
        (scores.hierarchical_f1(), metrics.f1_score(*closed, average="samples", zero_division=1)),
        (scores.specific_f1(), metrics.f1_score(*specific, average="micro")),
        (scores.hamming_loss(), metrics.hamming_loss(*closed)),
        (scores.empty_hamming_loss(), metrics.hamming_loss(closed[0], 0 * closed[0])),
    ]:
        assert ours == pytest.approx(theirs)
    *shares, items = metrics.precision_recall_fscore_support(*closed)
    np.testing.assert_allclose(scores.by_tag().T, [items, *shares])


def test_tags_that_never_occur_count_only_in_the_hamming_loss():
    scores = TagScores([{"a"}, {"a"}], [{"a"}, set()], tags=["b/c", "d"])
    assert scores.hamming_loss() == 1 / 8
    assert scores.macro_f1() == pytest.approx(2 / 3)


def test_no_tags_predicted_for_no_tags_is_right():
    scores = TagScores([set()], [set()])
    assert (scores.micro_f1(), scores.macro_f1(), scores.hamming_loss()) == (1, 1, 0)


@pytest.mark.parametrize("arguments", [([{"a"}], []), ([], []), (["ab"], ["ab"])])
def test_refuses_what_is_not_a_set_for_each_item(arguments):
    with pytest.raises(ValueError, match=r"each item|every item"):
        TagScores(*arguments)
