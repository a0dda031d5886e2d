# Every target makes the virtual environment it needs, with the versions in requirements.lock.
VERSION := $(shell cat .python-version)
PYTHON ?= python$(VERSION)
VENV ?= .venv
BIN = $(VENV)/bin
READY = $(VENV)/.installed
INSTALL = $(BIN)/python -m pip install --quiet --constraint requirements.lock --editable
FOUND := $(shell $(BIN)/python -c 'import sys; print(*sys.version_info[:2], sep=".")' 2>/dev/null)

.PHONY: install lock demo test test-wheel lint gpu-check

install: $(READY)

# An environment of another Python, or of one that is gone, is made again.
ifneq ($(FOUND),$(VERSION))
.PHONY: $(READY)
endif

$(READY): pyproject.toml requirements.lock
	test "$(FOUND)" = $(VERSION) || $(PYTHON) -m venv --clear $(VENV)
	$(INSTALL) '.[dev]'
	touch $@

# The latest release of everything that pyproject.toml allows. Needs uv.
lock:
	uv pip compile pyproject.toml --extra dev --universal --upgrade --python-version $(VERSION) \
		--quiet --no-annotate --custom-compile-command 'make lock' --output-file requirements.lock

demo: $(READY)
	$(BIN)/spkver demo

# The two processes share the cores, so an idle thread must sleep and not spin.
test: $(READY)
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses 2 --dist loadfile

# As a user installs it: a wheel, in a new environment, with no lock.
test-wheel:
	PYTHON=$(PYTHON) sh tests/wheel.sh

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Installs nothing, so that it runs on a bare GPU image as well as after `make install`.
gpu-check:
	$(if $(FOUND),$(BIN)/python,python3) -m benchmarks.gpu_check

# Needs root, and Debian's slurm-wlm, munge and iproute2.
.PHONY: test-slurm
test-slurm: $(READY)
	sh tests/slurm/private_slurm.sh $(BIN)/pytest tests/slurm/check_slurm.py

# The English model that ships with the package.
.PHONY: model
model: $(READY)
	$(INSTALL) '.[bench]'
	$(BIN)/python -m benchmarks.english_corpus runs/english/corpus
	$(BIN)/spkver train corpus.root=runs/english/corpus/all.csv experiment=english out=runs/english
	cp runs/english/model.safetensors spkver/assets/english.safetensors
	chmod a+r spkver/assets/english.safetensors

# These find corpora in $CORPORA, or download them there; `bench` also needs Kaldi's programs on the PATH.
.PHONY: bench experiments
bench: $(READY)
	$(INSTALL) '.[bench]'
	$(BIN)/python -m compileall -q spkver
	$(BIN)/python -m benchmarks.against_kaldi
	$(BIN)/python -m benchmarks.against_python
	$(BIN)/python -m benchmarks.recognition
	$(BIN)/python -m benchmarks.everyday
	$(BIN)/python -m benchmarks.robustness
	$(BIN)/python -m benchmarks.scaling
	$(BIN)/python -m benchmarks.breadth
	$(BIN)/python -m benchmarks.recipes
	$(BIN)/python -m benchmarks.score_files
	$(BIN)/python -m benchmarks.launches
	$(BIN)/python -m benchmarks.triton_variants

experiments: $(READY)
	PATH=$(abspath $(BIN)):$$PATH sh experiments/run.sh
