# Every target makes the virtual environment it needs, from PyPI alone.
PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed

.PHONY: install demo test lint gpu-check

install: $(READY)

$(READY): pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

demo: $(READY)
	$(BIN)/spkver demo

test: $(READY)
	$(BIN)/pytest

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs nothing, so that it runs on a bare GPU image as well as after `make install`.
gpu-check:
	$(if $(wildcard $(READY)),$(BIN)/python,$(PYTHON)) -m benchmarks.gpu_check

# Needs root, and Debian's slurm-wlm, munge and iproute2.
.PHONY: test-slurm
test-slurm: $(READY)
	sh tests/slurm/one_node.sh $(BIN)/pytest tests/slurm/check_slurm.py

# The English model that ships with the package.
AN4 ?= ../shared/corpora/an4
.PHONY: model
model: $(READY)
	$(BIN)/spkver train corpus=an4 corpus.root=$(AN4) experiment=english out=runs/english
	cp runs/english/model.safetensors spkver/assets/english.safetensors
	chmod a+r spkver/assets/english.safetensors

# These need ../shared; `bench` also needs Kaldi's programs on the PATH.
.PHONY: bench experiments
bench: $(READY)
	$(BIN)/python -m pip install --quiet --editable '.[bench]'
	$(BIN)/python -m benchmarks.against_kaldi
	$(BIN)/python -m benchmarks.against_python
	$(BIN)/python -m benchmarks.recognition
	$(BIN)/python -m benchmarks.everyday
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.breadth

experiments: $(READY)
	PATH=$(abspath $(BIN)):$$PATH sh experiments/run.sh
