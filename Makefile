PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint wheel-check bench gpu-check

demo: .venv/base
	$(BIN)/python train.py

test: .venv/dev
	$(BIN)/pytest --numprocesses=auto --maxprocesses=4

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel-check: .venv/dev
	.ci/check-install

bench: .venv/dev .peers/new/ready .peers/old/ready
	$(BIN)/python -m benchmarks $(ONLY)

gpu-check: .venv/dev
	$(BIN)/python -c "import sys, torch; torch.cuda.is_available() or sys.exit('torch finds no GPU')"
	$(BIN)/pytest -m gpu
	$(BIN)/python -m benchmarks gpu

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/base: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/base

# The peers' requirements conflict, so each set gets a folder of packages that is searched before .venv's.
.peers/%/ready: benchmarks/peers-%.txt | .venv/dev
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(@D) --requirement $<
	touch $@
