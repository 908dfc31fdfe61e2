"""Write a context of your own: tell when a room is in use from the same hour on other days.

The rooms are simulated. Each keeps its own daily timetable, and has a poor sound sensor. The
built-in context looks at nearby hours, which say little. The picture is saved as own_context.png.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from vicinal import SequenceLabeler
from vicinal.context import Context

DAYS, HOURS = 30, 24


class SameHour(Context):
    """The last stage's mean likelihood at this hour, over a week each way."""

    halo = 7 * HOURS  # the farthest that `transform` looks

    def transform(self, maps, inputs):
        comb = np.zeros(2 * self.halo + 1)
        comb[::HOURS] = 1
        return convolve1d(maps, comb / comb.sum(), axis=0, mode="constant")


def simulate(rooms: int, random: np.random.Generator) -> tuple[pd.DataFrame, np.ndarray]:
    """Return a row an hour for each room, and whether the room was in use."""
    is_booked = random.random((rooms, 1, HOURS)) < 0.4
    is_exception = random.random((rooms, DAYS, HOURS)) < 0.03
    in_use = (is_booked ^ is_exception).ravel()
    sound = 1.3 * in_use + random.standard_normal(len(in_use))
    return pd.DataFrame({"room": np.arange(rooms).repeat(DAYS * HOURS), "sound": sound}), in_use


random = np.random.default_rng(0)
train, in_use = simulate(9, random)
test, truth = simulate(3, random)

calendars = {"Sound": test["sound"].to_numpy(), "Truth": truth}
for name, context in {"Built-in context": "auto", "SameHour": SameHour()}.items():
    model = SequenceLabeler(sequence="room", context=context, stages=2, neighbors=0, folds=3)
    calendars[name] = model.fit(train, in_use).predict(test)
    print(f"{name}: {model.score(test, truth):.2f} accuracy")

figure, panels = plt.subplots(1, 4, figsize=(10, 3.6), sharey=True, layout="constrained")
for panel, (name, values) in zip(panels, calendars.items(), strict=True):
    panel.imshow(values.reshape(-1, DAYS, HOURS)[0], "Blues", aspect="auto")
    panel.set(title=name, xlabel="hour")
panels[0].set_ylabel("day")
figure.suptitle("A room that the models never saw: dark is loud, or in use")
figure.savefig("own_context.png", dpi=100)
print("Saved own_context.png")
