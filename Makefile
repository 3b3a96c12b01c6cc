PYTHON ?= python3
BIN := .venv/bin

.PHONY: install test demo

install: .venv/installed

# Torch goes first and alone, so that its pinned build is the one that everything else finds.
.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -c constraints.txt torch
	$(BIN)/pip install --quiet -c constraints.txt -e '.[test]'
	touch $@

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	OMP_NUM_THREADS=1 $(BIN)/pytest --quiet --numprocesses 2 --dist loadscope

demo: install
	$(BIN)/adaseg demo
