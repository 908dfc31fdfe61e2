"""The seed and the threads that an estimator's settings stand for."""

from typing import Any

import numpy as np
from joblib import effective_n_jobs

from vicinal.errors import InputError
from vicinal.settings import whole_number


def seed_of(random_state: Any) -> int:
    from sklearn.utils import check_random_state  # slow, and not needed for threads

    if not isinstance(random_state, np.random.RandomState | None):
        whole_number("random_state", random_state, 0, 2**32 - 1)
    return int(check_random_state(random_state).randint(2**31 - 1))


def threads_of(n_jobs: int | None) -> int:
    if n_jobs is not None and whole_number("n_jobs", n_jobs, -1024, 1024) == 0:
        raise InputError("n_jobs must not be 0. Give a number of threads, or None for all.")
    return int(effective_n_jobs(-1 if n_jobs is None else n_jobs))
