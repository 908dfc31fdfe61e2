import pytest

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.kinds import KINDS, kind_of


def test_a_kind_may_extend_anothers_estimator():
    class Counter(PixelLabeler):
        pass

    assert kind_of(Counter()) is KINDS["pixels"]
    assert kind_of(PixelLabeler()) is KINDS["pixels"]


def test_what_is_no_model_has_no_kind():
    with pytest.raises(ValueError, match="list is no model"):
        kind_of([])


def test_every_option_of_another_kind_is_named(vicinal, runs, tmp_path):
    SequenceLabeler(stages=1).fit(*runs(2, 30, run=5)).save(tmp_path / "m")
    options = "--axes", "YX", "--memory", "1GB", "--images", tmp_path, "--missing", "NA"
    message = vicinal.refuses(
        "predict", tmp_path / "m", "a.csv", "-o", tmp_path / "o.csv", *options
    )
    assert message.endswith("labels tables. Leave out --images, --axes, --memory.\n")
