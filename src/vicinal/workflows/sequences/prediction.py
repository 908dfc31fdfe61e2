"""Labels the rows of a table, or the lines of a text."""

from pathlib import Path

import pandas as pd

from vicinal.formats.tables.files import check_format, write_table
from vicinal.labeling import SequenceLabeler
from vicinal.labeling.labeler import predictor_of
from vicinal.labeling.predictor import BOTH, LABELS
from vicinal.workflows.columns import PREDICTED, check_unpredicted
from vicinal.workflows.messages import naming
from vicinal.workflows.sequences.columns import read_to_label


def label_table(
    model: SequenceLabeler, source: Path, output: Path, probabilities: Path | None = None
) -> None:
    table, columns = read_to_label(source, model)
    check_unpredicted(table)
    for path in filter(None, (output, probabilities)):
        check_format(path, table)
    with naming(source):
        answer = predictor_of(model).predict(columns, BOTH if probabilities else LABELS)
    write_table(output, table, pd.DataFrame({PREDICTED: list(map(str, answer.labels))}))
    if probabilities is not None:
        names = [str(each) for each in model.classes_]
        values = pd.DataFrame(answer.probabilities, columns=names, dtype=float)
        write_table(probabilities, table, values, alone=True)
