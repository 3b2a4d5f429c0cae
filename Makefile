PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
PIP := $(BIN)/pip install --quiet
NATIVE := $(wildcard runtime/native/*.[ch])
C_FILES := $(NATIVE) $(wildcard tests/native/*.[ch])

JETSON_RELEASE := /etc/nv_tegra_release
NOT_A_JETSON = $(if $(wildcard $(JETSON_RELEASE)),$(error this needs torch and pip's OpenCV; \
	on a Jetson run `make jetson`, and see docs/jetson.md))

.PHONY: demo test test-gpu lint bench install-test jetson

demo: $(VENV)/with-demo
	if $(BIN)/python -c 'from saytrack.runtime.device import *; exit(not has_nvidia_gpu())'; \
		then $(MAKE) $(VENV)/with-cuda; fi
	$(BIN)/python -m export build-engine
	$(BIN)/saytrack track "$$($(BIN)/python -c 'from saytrack.export.sample import *; print(sample_video())')" \
		"moving cars" "people" "bicycles" -o demo.mp4

test: lint
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

# Installs nothing, so it needs no network.
test-gpu: RUN = $(or $(wildcard $(BIN)/python),$(PYTHON))
test-gpu:
	@$(RUN) -c 'from importlib.util import *; exit(0 if find_spec("torch") else "this needs \
	torch; without it, run `saytrack doctor` and `saytrack profile`")'
	$(RUN) -m bench.gpu

lint: install-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/clang-format --dry-run --Werror $(C_FILES)
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/with-bench
	$(BIN)/python -m bench

install-test: $(VENV)/with-test

# JetPack's own pip mixes the system's setuptools into a build, so it is upgraded first. pip takes
# its own OpenCV only if a custom kernel has no "tegra" in its name, and then that is removed.
jetson:
	@$(PYTHON) setup_jetson.py before $(JETSON_RELEASE) $(VENV)
	$(PYTHON) -m venv --system-site-packages $(VENV)
	$(PIP) --upgrade pip
	$(PIP) --editable '.[jetson]'
	$(BIN)/pip uninstall --quiet --quiet --yes opencv-python-headless
	@$(BIN)/python setup_jetson.py after

$(BIN)/pip:
	$(NOT_A_JETSON)
	$(PYTHON) -m venv $(VENV)

# trackeval and trackers ask for the desktop OpenCV, which writes over the headless one and does
# not import without libGL. The headless one goes in last.
$(VENV)/with-%: pyproject.toml setup.py $(NATIVE) | $(BIN)/pip
	$(NOT_A_JETSON)
	$(PIP) --editable '.[$*]'
	$(PIP) --force-reinstall --no-deps opencv-python-headless
	touch $@
