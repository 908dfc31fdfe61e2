"""Measures the labels that ``vicinal predict`` has written, and writes its report."""

from typing import Any

from vicinal.commands.options import PredictOptions
from vicinal.conventions import conventions_of
from vicinal.errors import InputError
from vicinal.io.images.files import ImageReader
from vicinal.io.images.results import StoredLegend
from vicinal.io.inputs import name_of
from vicinal.io.outputs import check_outputs, check_report
from vicinal.io.resuming import FileRun, Outcome
from vicinal.labeling.fitted import predictor_of
from vicinal.measuring import files
from vicinal.measuring.label_files import MeasureOptions, class_value


def check_request(model: Any, options: PredictOptions) -> None:
    """Find what is wrong with the request before hours of labeling."""
    files.check_request(_how(options), files.Destinations(options.measure, options.summary))
    outputs = [path for path in (options.measure, options.summary, options.report) if path]
    check_outputs(outputs, [options.model_file, options.source])
    if options.report:
        check_report(options.report, [])
    if options.min_size > 1 and predictor_of(model).finds_points:
        raise InputError(f"{options.model_file} finds places, not sizes. Leave out --min-size.")
    names = conventions_of(model).legend.get("names", {})
    for name in options.classes or ():
        class_value(options.model_file, name, StoredLegend(False, model.classes_.tolist(), names))


def measure_run(run: FileRun, model: Any, options: PredictOptions) -> Outcome:
    labels, tasks = options.outputs[0], {task.outputs[0]: task for task in run.done}
    predicted = {
        path: files.Prediction(
            StoredLegend.parse(task.findings["legend"]), task.findings["unfamiliar"]
        )
        for path, task in tasks.items()
    }
    report = None
    if options.report and tasks:
        from vicinal.evaluation.plate_report import PlateReport  # slow to import

        key, reader = next(iter(predicted.values())).key, ImageReader(options.axes)
        classes = [key.names.get(value, str(value)) for value in key.classes]
        images = [reader.frames(each)[0] for each in PlateReport.sample([t.file for t in run.done])]
        schema = predictor_of(model).schema
        report = PlateReport(
            {name_of(path, labels): task.findings["doubt"] for path, task in tasks.items()},
            [(image, schema.axes_of(image, None)) for image in images],
            key.kinds[0].names if key.kinds else classes,
        )
    counts, failures = files.measure_pairs(
        labels,
        {path: task.file for path, task in tasks.items()},
        _how(options),
        files.Destinations(options.measure, options.summary),
        options.n_jobs,
        predicted,
        report.add if report else None,
    )
    if report and options.report and counts is not None:
        facts = {"Images": options.source, "Labels": labels, "Model": options.model_file}
        report.write(options.report, counts, {role: str(path) for role, path in facts.items()})
    return Outcome(len(run.done), run.failures + failures, counts)


def _how(options: PredictOptions) -> MeasureOptions:
    return MeasureOptions(
        classes=options.classes or (),
        split=options.split,
        min_size=options.min_size,
        axes=options.axes,
        spacing=options.spacing,
        ring=options.ring,
        track=options.track,
    )
