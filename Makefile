PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
# Never from the environment, where xvfb-run leaves a variable of this name.
ARGS :=

.PHONY: demo test test-napari lint benchmark

demo: .venv/.with-nifti
	$(BIN)/vicinal demo

# OpenMP's idle threads would else spin on the cores of the other test processes.
test: .venv/.with-dev
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup $(ARGS)

# All tests, with the plugin's on a virtual screen. See .ci/run for the system packages.
test-napari: .venv/.with-dev .venv/.with-napari
	VICINAL_REQUIRE_QT=1 xvfb-run --auto-servernum --server-args "-screen 0 1400x900x24" $(MAKE) test

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/.with-benchmark
	$(BIN)/python -m benchmarks $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

# One stamp per extra, so that each target installs only what it needs.
.venv/.with-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@
