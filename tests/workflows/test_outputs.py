import pytest

from vicinal._errors import InputError
from vicinal.workflows.outputs import check_outputs, drafting


def test_an_input_is_protected_under_any_name(tmp_path):
    (tmp_path / "a.png").touch()
    (tmp_path / "link").symlink_to(tmp_path)
    with pytest.raises(InputError, match="is an input"):
        check_outputs([tmp_path / "link" / "a.png"], [tmp_path / "a.png"])


@pytest.mark.parametrize(
    ("names", "message"),
    [(["."], "is a folder"), (["a", "a"], "twice"), (["file/deeper/a"], "Can't write in")],
)
def test_impossible_outputs_are_refused(tmp_path, names, message):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match=message):
        check_outputs([tmp_path / name for name in names], [])


def test_a_batch_appears_only_when_it_is_complete(tmp_path):
    outputs = [tmp_path / "new" / "a", tmp_path / "new" / "b"]
    with pytest.raises(KeyboardInterrupt), drafting(outputs) as drafts:
        drafts[0].write_text("a")
        raise KeyboardInterrupt
    assert not list(tmp_path.iterdir())

    with drafting(outputs) as drafts:
        for draft in drafts:
            draft.write_text(draft.name)
    assert [output.read_text() for output in outputs] == ["a", "b"]
