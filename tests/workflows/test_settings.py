import pytest

from vicinal import PixelLabeler
from vicinal._errors import InputError
from vicinal.context import Window
from vicinal.workflows.settings import apply_settings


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
    ("setting", "message"),
    [
        ("stages", "has no value"),
        ("stage=2", "no such setting.*stages"),
        ("context__radius=2", "context=Window"),
        ("context=window", "no such context.*Window"),
    ],
)
def test_a_wrong_setting_lists_the_right_ones(setting, message):
    with pytest.raises(InputError, match=message):
        apply_settings(PixelLabeler(), [setting])
