PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt

.PHONY: demo screenshot test lint format install system

demo: install
	$(BIN)/agmr demo $(ARGS)

screenshot: .venv/dev-installed system
	$(BIN)/python docs/screenshot.py

test: lint system
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile $(ARGS)

lint: .venv/dev-installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/dev-installed
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

install: .venv/installed

system:
	@sh .ci/install-system

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agmr needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing agmr in .venv; the first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing agmr and its test tools in .venv; the first time takes a few minutes."
	$(INSTALL) --editable '.[dev,scienceworld]'
	@touch $@ .venv/installed
