"""What a stage should pass on when there are many classes."""

from collections.abc import Iterator

from benchmarks.thesis.findings import Claim, Findings
from benchmarks.thesis.scores import rows_of
from benchmarks.thesis.tasks import PixelTask, SequenceTask, Task
from benchmarks.thesis.verdicts import beats, held_if
from vicinal.baselines import GraphCut

_MOST_POINTS_LOST = 2
_COMPRESSIONS = {"Binary compression": "binary", "Ternary compression": "ternary"}


def run(facades: PixelTask, chest: SequenceTask) -> Iterator[Findings]:
    yield _compared(facades.with_masks("labels_4class", f"{facades.name}, 4 classes"))
    yield _compared(facades)
    yield _compared(chest)


def _compared(task: Task) -> Findings:
    cut = task.fit(GraphCut(task.labeler()))
    scores = {
        "AdaBoost": task.stages()[0],
        "Graph cut": task.test(cut),
        "Labels": task.stages(pass_on="labels")[-1],
        "Likelihoods": task.stages()[-1],
        **{name: task.stages(compression=kind)[-1] for name, kind in _COMPRESSIONS.items()},
    }
    claims = [beats(scores, "Likelihoods", name) for name in ("AdaBoost", "Graph cut", "Labels")]
    for name in _COMPRESSIONS:
        change = scores[name].figures["accuracy"] - scores["Likelihoods"].figures["accuracy"]
        statement = f"{name} costs under {_MOST_POINTS_LOST} points"
        verdict = held_if(-change < _MOST_POINTS_LOST)
        claims.append(Claim(statement, verdict, f"accuracy {change:+.2f}"))
    note = f"There are {len(cut.classes_)} classes. The graph cut's weight is {cut.weight_:g}."
    return Findings(f"Many classes on {task.name}", rows_of(scores), claims, [note])
