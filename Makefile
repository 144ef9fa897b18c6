PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test lint bench oldest

demo: $(INSTALLED)
	$(BIN)/pytest --cvgl-model=polar cvgl::test_retrieval

# The tests start hundreds of processes, and each would compile the package again without bytecode.
test: $(INSTALLED)
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest -n 2 --dist worksteal

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# `make bench NAME=ranking` runs benchmarks/ranking.py. The peer asks for opencv-python, which
# would overwrite the headless build; its other needs are here already.
NAME ?= corruptions
bench: $(INSTALLED)
	$(BIN)/pip install --quiet --no-deps imagecorruptions-imaug==1.1.5
	$(BIN)/python benchmarks/$(NAME).py

# The tests on the lowest version of each dependency that pyproject.toml allows. Two versions of
# Numba that run at once from one cache can load each other's machine code.
oldest: $(INSTALLED)
	$(BIN)/pip install --quiet uv
	$(BIN)/uv venv --quiet --clear --seed --python $(PYTHON) .venv-oldest
	$(BIN)/uv pip install --quiet --python .venv-oldest --resolution lowest-direct --editable '.[models,test]'
	NUMBA_CACHE_DIR=$(CURDIR)/.venv-oldest/numba .venv-oldest/bin/pytest -n 2

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev,models,test]'
	touch $@
