PYTHON ?= python3
BIN := .venv/bin
DATA := examples/wpbc.csv

.PHONY: demo test lint docs

demo: .venv/.plain
	$(BIN)/onescan pca $(DATA) --columns 'mean_*' --scale --components 2
	$(BIN)/onescan regress $(DATA) -y time --columns 'mean_*'
	$(BIN)/onescan select $(DATA) -y time --columns 'mean_*'

# Tests of an engine that is not installed are skipped.
test: .venv/.dev
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/.all
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# Renews the reference, and the output shown under the docs' examples.
docs: .venv/.all
	$(BIN)/python tools/doc_reference.py
	$(BIN)/python tools/doc_examples.py

# Each of these files records an install, which is repeated when pyproject.toml changes.
.venv/.plain: PACKAGE := .
.venv/.dev: PACKAGE := .[dev]
.venv/.all: PACKAGE := .[dev,all]
.venv/.plain .venv/.dev .venv/.all: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '$(PACKAGE)'
	@touch $@

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("onescan needs Python 3.11 or newer. Name one, as in: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv
