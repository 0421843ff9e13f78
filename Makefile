PYTHON ?= python3
BIN := .venv/bin
INSTALL := $(BIN)/python -m pip install --quiet --constraint constraints.txt
EXTRAS := alfworld,gepa,ray,scienceworld,webshop
CONFIGS ?= $(wildcard configs/*.yaml)

.PHONY: demo paper screenshot test lint format install system tagger codex llama

demo: install
	$(BIN)/agmr demo $(ARGS)

paper: .venv/dev-installed
	@mkdir -p results
	@failed=""; for config in $(CONFIGS); do out=results/$$(basename $$config .yaml); \
	    $(BIN)/agmr eval --config $$config -o $$out.csv -o $$out.json -o $$out.html $(ARGS); \
	    case $$? in 0) ;; 130) exit 130 ;; *) failed="$$failed $$config" ;; esac; \
	done; [ -z "$$failed" ] || { echo "Not finished:$$failed" >&2; exit 1; }

screenshot: .venv/dev-installed system
	$(BIN)/python -m docs.screenshot

test: lint system tagger codex llama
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

tagger: .venv/dev-installed
	@sh .ci/install-tagger $(BIN)/python

codex: .venv/dev-installed
	@sh .ci/install-codex .venv/codex

llama: .venv/dev-installed
	@sh .ci/install-llama .venv/llama

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "agmr needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing agmr in .venv; the first time takes a few minutes."
	$(INSTALL) --editable .
	@touch $@

.venv/dev-installed: pyproject.toml constraints.txt | $(BIN)/python
	@echo "Installing agmr, its extras and test tools in .venv; the first time takes about ten minutes."
	$(INSTALL) --editable '.[dev,$(EXTRAS)]'
	$(INSTALL) --no-deps at2
	@touch $@ .venv/installed
