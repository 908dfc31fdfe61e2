import numpy as np
import pandas as pd
import pytest

from vicinal.tagging import Hierarchy


def test_nodes_are_paths_so_names_may_repeat():
    tree = Hierarchy(["b/other", " a / other ", "a/x/deep", "a-b"])
    assert tree.nodes == ["a", "a/other", "a/x", "a/x/deep", "a-b", "b", "b/other"]
    assert tree.parents.tolist() == [-1, 0, 0, 2, -1, -1, 5]
    assert tree.resolved("deep|other|new") == {"a/x/deep", "other", "new"}
    assert (tree.resolved(None), tree.resolved(np.nan), tree.resolved("")) == (None, None, set())


def test_tags_on_inner_nodes_come_back_as_given():
    tree = Hierarchy(["a/x/deep", "a/y", "b"])
    tags = [{"a/x"}, {"a/x/deep", "a/y"}, set(), {"a", "b"}]
    assert tree.tag_sets(tree.indicator(tags)) == tags
    assert tree.tag_sets(tree.indicator([{"a", "a/y"}])) == [{"a/y"}]


def test_the_embedding_decays_along_the_path():
    tree = Hierarchy(["a/x/deep", "b"])
    np.testing.assert_allclose(tree.embedding(-1, 2, 0.25)[2], [0.125, 0.5, 2, -1])
    np.testing.assert_array_equal(tree.embedding(0, 1, 0), np.eye(4))


def test_the_imageclef_tree(shared_data):
    table = pd.read_csv(shared_data / "tags" / "imageclef_hierarchy.csv")
    tree = Hierarchy.from_parents(zip(table.code, table.parent, strict=True))
    assert len(tree.nodes) - len(set(tree.parents) - {-1}) == 30
    assert tree.resolved({"DR", "D3DR"}) == {"D/DR", "D/D3DR"}


@pytest.mark.parametrize(
    ("parents", "message"),
    [
        ({"a": "b", "b": "c", "c": "b"}, "cycle: b -> c -> b"),
        ({"a": "a"}, "cycle: a -> a"),
        ({"a": "z"}, "parent of 'a', 'z', is unknown"),
        ([("a", None), ("b", "a"), ("b", "")], "'b' has two parents"),
        ({"a/b": None}, "can't name a node"),
    ],
)
def test_bad_parent_tables(parents, message):
    with pytest.raises(ValueError, match=message):
        Hierarchy.from_parents(parents)


def test_bad_tags():
    with pytest.raises(ValueError, match="'a//b' is no tag"):
        Hierarchy(["a//b"])
    with pytest.raises(ValueError, match="'c' is not in the hierarchy"):
        Hierarchy(["a/b"]).indicator([{"c"}])
