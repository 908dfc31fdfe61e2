import pandas as pd
import pytest

from vicinal.errors import InputError
from vicinal.io.tables.files import read_table
from vicinal.labeling.sequences.intervals import Intervals


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_an_infinite_onset_is_refused(tmp_path, suffix):
    recording, source = tmp_path / "recording.csv", tmp_path / f"events.{suffix}"
    recording.write_text("time,x\n0,1\n1,2\n")
    events = pd.DataFrame({"onset": [0, float("inf")], "duration": 1, "label": ["a", "b"]})
    getattr(events, f"to_{suffix}")(source, index=False)
    table, intervals = read_table(recording), Intervals(source, [recording], "label", None)
    with pytest.raises(InputError, match=r"line \d, column 'onset': 'inf' is no number"):
        intervals.labels(recording, table, table.positions("time"), None)
