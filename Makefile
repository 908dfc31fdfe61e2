PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install
# Never from the environment, where xvfb-run leaves a variable of this name.
ARGS :=

.PHONY: demo test test-slow test-all test-napari test-lowest lint docs benchmark

demo: .venv/.with-core
	$(BIN)/vicinal demo

# OpenMP's idle threads would else spin on the cores of the other test processes.
PYTEST := OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadgroup

test: .venv/.with-dev
	$(PYTEST) -m "not slow" $(ARGS)

test-slow: .venv/.with-dev
	$(PYTEST) -m slow $(ARGS)

test-all: test test-slow

# All tests, with the plugin's on a virtual screen. See .ci/run for the system packages.
test-napari: .venv/.with-dev .venv/.with-napari
	VICINAL_REQUIRE_QT=1 xvfb-run --auto-servernum --server-args "-screen 0 1400x900x24" $(MAKE) test-all

# Every declared minimum must install, fit and predict. Numba's cache is kept apart, because two
# versions would discard each other's.
test-lowest: .venv-lowest/.installed
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-lowest/kernels .venv-lowest/bin/python tests/fit_and_predict.py

lint: .venv/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Any warning fails it. To read the result, with its search, run: .venv/bin/mkdocs serve
docs: .venv/.with-docs
	PATH="$(CURDIR)/$(BIN):$$PATH" mkdocs build

# With DATA=FOLDER, every published figure. With ARGS alone, one part: try ARGS=--help.
benchmark: .venv/.with-benchmark
	$(BIN)/python -m benchmarks $(if $(DATA),all $(DATA)) $(ARGS)

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BIN)/uv: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv

.venv-lowest/.installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv-lowest
	$(BIN)/uv pip install --quiet --python .venv-lowest --resolution lowest-direct --editable ".[zarr]"
	touch $@

# By pip and at a fixed version, so that a machine's own build for the CPU is taken if it has one.
.venv/.with-torch: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile torch==2.13.0
	touch $@

.venv/.with-deep .venv/.with-benchmark: .venv/.with-torch

.venv/.with-core: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable .
	touch $@

# One stamp per extra, so that each target installs only what it needs.
.venv/.with-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --quiet --editable ".[$*]"
	touch $@
