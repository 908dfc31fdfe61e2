"""The tables of time and memory."""

from benchmarks.published.record import Record
from benchmarks.published.score_tables import Rows

_FASTER = "vicinal: times as fast"


def speeds(record: Record) -> Rows:
    return [["Work", "Vicinal", "Ratio in the same run"], *_labeling(record), *_others(record)]


def _labeling(record: Record) -> Rows:
    large, small, threads, kernel, start, plate = (
        record.rows(f"waiting/{name}")
        for name in ("large-image", "small-images", "threads", "kernel", "start", "plate")
    )
    every, shortened = (row["cycles a pixel and tree"] for row in kernel.values())
    labeling, alone = (row["times one thread"] for row in threads.values())
    bounded, ample = (record.rows("large/image")[f"--memory {size}"] for size in ("1GB", "16GB"))
    return [
        [
            "Label 2048² of membranes",
            f"{large['vicinal']['Mpx/s']:.1f} Mpx/s",
            f"{large['forest'][_FASTER]:.0f}× the forest's speed, "
            f"{large['unet'][_FASTER]:.1f}× the U-Net's",
        ],
        [
            "The same as 200 images of 96 × 160",
            f"{small['vicinal']['Mpx/s']:.1f} Mpx/s",
            f"{small['vicinal, as one image'][_FASTER]:.2f} of one image's speed, "
            f"{small['unet'][_FASTER]:.1f}× the U-Net's",
        ],
        ["Two threads", "", f"{labeling:.2f}× one thread; the trees alone {alone:.2f}×"],
        [
            "One pixel through one tree",
            f"{every:.2f} cycles; {shortened:.2f} if sure pixels stop early",
            "",
        ],
        [
            "`vicinal predict` on one small image",
            f"{start['vicinal predict']['s']:.1f} s",
            f"{start['vicinal predict']['times that']:.1f}× importing Numba, Pillow and Typer",
        ],
        [
            "Label 20,000² with `--memory 1GB`",
            f"{bounded['seconds']:.0f} s, {bounded['peak MB']:,} MB",
            f"{ample['seconds'] / bounded['seconds']:.2f} of the speed with 16 GB",
        ],
        [
            "384 wells of 1024² to a table of nuclei",
            f"{plate['threads']['seconds']:.0f} s",
            f"A local Dask cluster takes {plate['cluster']['seconds']:.0f} s",
        ],
    ]


def _others(record: Record) -> Rows:
    fits = record.rows("waiting/fit").values()
    seconds = [row["now, s"] for row in fits]
    compiling = record.rows("waiting/first-run")["now"]["compiling, s"]
    forest, _, refit = (each["seconds"] for each in record.runs["speed/scribbles"])
    (measure,) = record.rows("large/measure").values()
    (film,) = record.rows("large/film").values()
    day, _, week, part, *pushes = record.rows("large/recording").values()
    tagger = record.rows("tagging/solve")["Tagger"]
    return [
        ["Fit one of the six sets of masks", f"{min(seconds):.0f} to {max(seconds):.0f} s", ""],
        ["Compile, on the first run", f"{compiling:.0f} s", ""],
        [
            "Refit and label 512² after a stroke",
            f"{refit:.2f} s",
            f"{forest / refit:.1f}× the speed of a forest that keeps its features",
        ],
        [
            f"Measure {measure['objects']:,} objects in 20,000²",
            f"{measure['seconds']:.0f} s, {measure['peak MB']:,} MB",
            "{:.1f}× scikit-image's speed".format(measure["times scikit-image's speed on a part"]),
        ],
        [
            "Track 500 cells through 1,000 frames, from a TIFF to a CSV",
            f"{film['seconds']:.0f} s, {film['peak MB']:,} MB",
            "",
        ],
        *(
            [
                f"Label {name} at 100 Hz ({found['rows'] / 1e6:.0f} million rows), CSV to CSV",
                f"{found['seconds']:.0f} s, {found['peak MB']:,} MB",
                "{:.1f} of pandas' time to read and write as many rows".format(
                    found["times pandas' read and write"]
                ),
            ]
            for name, found in (("a day", day), ("a week", week))
        ),
        [
            "Fit to that week, of which ten hours are labeled",
            f"{part['seconds']:.0f} s, {part['peak MB']:,} MB",
            "",
        ],
        ["Label one row live", f"{max(each['median, ms'] for each in pushes):.1f} ms", ""],
        [
            "Fit a tagger to xrays, with its search",
            f"{tagger['fit s']:.0f} s",
            f"{tagger['vs SVC']:.1f}× the speed of one fit of the SVC",
        ],
    ]


def growth(record: Record) -> Rows:
    found = record.rows("waiting/growth")
    return [
        ["Ten times the", "Time to fit", "Time to predict", "Peak memory"],
        *(
            [name, *(f"{ratio:.1f}×" for ratio in found[f"ratio for {name}"].values())]
            for name in ("images", "classes", "objects")
        ),
    ]
