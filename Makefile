PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
NATIVE := $(wildcard runtime/native/*.[ch])
C_FILES := $(NATIVE) $(wildcard tests/native/*.[ch])

.PHONY: demo test lint bench install-test

demo: .venv/with-demo
	if $(BIN)/python -c 'from saytrack.runtime.device import *; exit(not has_nvidia_gpu())'; \
		then $(MAKE) .venv/with-cuda; fi
	$(BIN)/python -m export build-engine
	$(BIN)/saytrack track "$$($(BIN)/python -c 'from saytrack.export.sample import *; print(sample_video())')" \
		"moving cars" "people" "bicycles" -o demo.mp4

test: lint
	$(BIN)/pytest

lint: install-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/with-bench
	$(BIN)/python -m bench

install-test: .venv/with-test

$(BIN)/pip:
	$(PYTHON) -m venv .venv

# trackeval and trackers ask for the desktop OpenCV, which writes over the headless one and does
# not import without libGL. The headless one goes in last.
.venv/with-%: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(PIP) --editable '.[$*]'
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@
