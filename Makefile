# Each target sets up what it needs in $(VENV). Only Python 3.14 or later is required.

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check
# More arguments for pytest and for the benchmark, as in `make test ARGS='-k resize'`.
ARGS ?=

.PHONY: demo test lint format schema bench clean help

demo: $(VENV)/.installed  ## Compile and run the digit classifier in examples/digits.
	$(BIN)/eyas compile examples/digits/digits.onnx -o $(VENV)/digits.eyas
	$(BIN)/python examples/digits/classify.py $(VENV)/digits.eyas

test: $(VENV)/.installed-test  ## Run the tests, but for the slow ones.
	$(BIN)/python -m pytest -n auto -m 'not slow' $(ARGS)

lint: $(VENV)/.installed-lint  ## Check the style, the types and the direction of imports.
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/.installed-lint  ## Sort the imports and format the code.
	$(BIN)/ruff check --select I --fix .
	$(BIN)/ruff format .

# flatc also writes an empty __init__.py: over ours, or without -o in the root directory.
schema:  ## Regenerate the module file's reader and writer. Needs flatc.
	out=$$(mktemp -d) && trap 'rm -r "$$out"' EXIT && \
	flatc --python --gen-object-api --gen-onefile -o "$$out" src/eyas/format/schema.fbs && \
	cp "$$out/schema_generated.py" src/eyas/format/

bench: $(VENV)/.installed-bench $(VENV)/.openvino  ## Compare with ONNX Runtime, OpenVINO and IREE.
	$(BIN)/python -m benchmarks $(ARGS)

clean:  ## Remove the virtual environment and the tools' caches.
	rm -rf $(VENV) .mypy_cache .pytest_cache .ruff_cache .import_linter_cache

help:  ## List the targets.
	@sed -n 's/^\([a-z]*\):.*## /\1: /p' Makefile

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 14) or sys.exit("Eyas needs Python 3.14 or later; name one with PYTHON=")'
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable .
	@touch $@

$(VENV)/.installed-%: pyproject.toml | $(BIN)/python
	$(INSTALL) --editable '.[$*]'
	@touch $@

# Without its dependencies, which are NumPy and a package that reports usage.
$(VENV)/.openvino: | $(BIN)/python
	$(INSTALL) --no-deps openvino
	@touch $@
