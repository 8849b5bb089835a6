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
	@echo "Training for up to five minutes, after start-up. On Pong, -21 is random play."
	@echo "With a large GPU and 16 CPUs, the default preset is sized to start winning in that time."
	@echo "Without a GPU it will still lose: use ARGS='pong-cpu --max-time 1h' to see it learn."
	$(BIN)/drqn train --max-time 5m $(ARGS)

test: setup
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	$(BIN)/pytest --numprocesses 2 --dist worksteal $(ARGS)
