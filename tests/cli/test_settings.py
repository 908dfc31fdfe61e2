import pytest

from vicinal import PixelLabeler, SequenceLabeler
from vicinal.commands.settings import apply_settings
from vicinal.context import Window
from vicinal.errors import InputError


def test_values_are_literals_else_text():
    model = PixelLabeler()
    apply_settings(model, ["stages=2", "class_weight=balanced", "spacing=(2, 1.5)"])
    assert (model.stages, model.class_weight, model.spacing) == (2, "balanced", (2, 1.5))


def test_a_context_is_chosen_by_name_in_any_order():
    model = PixelLabeler()
    apply_settings(model, ["context__radius=4", "context=Window"])
    assert isinstance(model.context, Window)
    assert model.context.radius == 4


@pytest.mark.parametrize(
    ("name", "text", "spelled"),
    [
        ("features", "HOG", "HOG()"),
        ("features", "[Channels(), Haar]", "[Channels(), Haar()]"),
        ("context", "'Window'", "Window()"),
        ("context", "auto", "'auto'"),
        ("context", "Pyramid(gamma=4, scales=3)", "Pyramid(gamma=4, scales=3)"),
        ("classifier", "[None, LGBMClassifier]", "[None, LGBMClassifier()]"),
        ("classifier", "RandomForestClassifier(5)", "RandomForestClassifier(n_estimators=5)"),
    ],
)
def test_parts_are_written_as_in_python(name, text, spelled):
    model = PixelLabeler()
    apply_settings(model, [f"{name}={text}"])
    assert repr(getattr(model, name)) == spelled


def test_parts_nest():
    model = PixelLabeler()
    settings = ["classifier__code=[[1, -1], [-1, 1]]", "classifier__classifier__beta=3"]
    apply_settings(model, [*settings, "classifier=OutputCodes(AdaBoost(50), decoding='hamming')"])
    codes = model.classifier
    assert (codes.code, codes.decoding) == ([[1, -1], [-1, 1]], "hamming")
    assert (codes.classifier.n_stumps, codes.classifier.beta) == (50, 3)


def test_a_setting_that_only_needs_more_data_than_the_trial_fit_has_is_taken():
    model = PixelLabeler()
    apply_settings(model, ["classifier=RandomForestClassifier(5, class_weight={7: 2})"])
    assert model.classifier.class_weight == {7: 2}


def test_a_column_may_be_called_like_a_part():
    model = SequenceLabeler()
    apply_settings(model, ["order=Position"])
    assert model.order == "Position"


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ("stages", "has no value"),
        ("stage=2", "no such setting.*stages"),
        ("context__radius=2", "context=Window"),
        ("context=window", "no such context.*Window"),
        ("context=HOG", "no such context"),
        ("context=Window(", "can't be read"),
        ("context=Window(size=3)", "'size'.*radius"),
        ("classifier__decoding=hamming", "classifier=OutputCodes"),
        ("classifier=OutputCodes(code=tree)", "Put text in quotes"),
        ("classifier=OutputCodes(RandomForestClassifier(-1))", "wrong setting.*n_estimators"),
        ("classifier=LGBMClassifier(num_leaves=1)", "wrong setting.*num_leaves"),
        ("classifier=AdaBoost(int('5'))", "no such classifier as int"),
        ("classifier=AdaBoost().fit()", "no such classifier"),
        ("classifier=AdaBoost(**{'beta': 1})", "n_stumps"),
    ],
)
def test_a_wrong_setting_lists_the_right_ones(setting, message):
    with pytest.raises(InputError, match=message):
        apply_settings(PixelLabeler(), [setting])
