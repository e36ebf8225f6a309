PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test install wheel-test

demo: .venv/installed
	$(BIN)/python -m reindrive.rl.train

install: .venv/installed

test: .venv/installed-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

wheel-test: .venv/installed
	$(BIN)/python .ci/check_wheel.py

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-for-tests: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,yolo,deepspeed]'
	touch $@ .venv/installed
