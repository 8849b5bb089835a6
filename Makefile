# Each target creates .venv if it is missing. Pass flags with: make train ARGS="pong-cpu --seed 1"
PYTHON ?= python3
BIN := .venv/bin

.PHONY: setup train test

setup: .venv/installed

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

train: setup
	@echo "Five minutes of training. The default preset learns Pong in that time on a large GPU."
	@echo "On CPUs alone expect a score near -21; there, use ARGS='pong-cpu --max-time 1h'."
	$(BIN)/drqn train --max-time 5m $(ARGS)

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest $(ARGS)
