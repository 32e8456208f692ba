# Every target sets up .venv first, so a machine needs only Python 3.11 or later and make.
PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/python -m pip install --disable-pip-version-check

# A worker for each core, so BLAS must not start threads of its own.
ONE_THREAD := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
PYTEST := $(ONE_THREAD) $(BIN)/python -m pytest -n 2 --durations=15
QUICK_TESTS := -m "not slow" --dist loadscope --nbval --nbval-current-env \
	--doctest-modules workbench tests notebooks
PASSED := build/passed-tests.json
STUDENT_TESTS := tests/course/test_student_edition.py

.PHONY: lab test test-unfinished test-slow test-colab lint site notebooks figures timings benchmark evidence atlas generators

lab: .venv/.lab
	$(BIN)/python -m workbench lab --lesson 2 $(LAB_FLAGS)

test: .venv/.test
	$(PYTEST) --record-passed=$(PASSED) $(QUICK_TESTS)

# After `make test`, and after installing more tools: the quick tests that lacked them.
test-unfinished: .venv/.test
	$(PYTEST) --unfinished-since=$(PASSED) $(QUICK_TESTS)

test-slow: .venv/.test
	$(PYTEST) -m slow --dist worksteal --ignore $(STUDENT_TESTS) tests

# Numba's cache is kept apart, or the two versions would overwrite each other's.
test-colab: .venv-colab/.test
	$(ONE_THREAD) NUMBA_CACHE_DIR=$(CURDIR)/.venv-colab/numba .venv-colab/bin/python -m pytest \
		-n 2 --disable-warnings $(STUDENT_TESTS) tests/course/test_demo.py tests/cli/test_check_text.py

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict workbench pytest_workbench
	$(BIN)/lint-imports

site: .venv/.site .venv/.torch
	$(BIN)/python tools/site/build.py build/site

notebooks: .venv/.lab
	$(BIN)/python tools/execute_notebooks.py

figures: .venv/.lab
	$(BIN)/python tools/make_figures.py

timings: .venv/.lab .venv/.peers
	$(BIN)/python -m workbench bench --backend numpy --backend numba \
		--output workbench/timing/runs/cpu.json

benchmark: .venv/.lab .venv/.peers
	missed=0; for name in overheads validator compare_memory lessons homework models programs; do \
		$(BIN)/python benchmarks/$$name.py || missed=1; done; exit $$missed

evidence: .venv/.lab .venv/.peers
	$(BIN)/python tools/evidence.py

# A library that cannot be installed is skipped by name, so these two steps may fail.
atlas: .venv/.lab .venv/.peers
	-$(PIP) keras
	-mkdir -p build/atlas-npm && cp tools/atlas/package.json build/atlas-npm/ && \
		npm install --prefix build/atlas-npm --no-package-lock
	cd tools && $(ONE_THREAD) ../$(BIN)/python -m atlas

generators: .venv/.lab
	cd tools && $(ONE_THREAD) ../$(BIN)/python -m generators

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed; name one with make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

# One stamp for each extra, so that `make lab` does not wait for the test tools.
.venv/.lab .venv/.test .venv/.lint .venv/.nvrtc .venv/.peers .venv/.site .venv/.torch: pyproject.toml | $(BIN)/python
	$(PIP) --editable '.[$(subst .venv/.,,$@)]'
	touch $@

.venv-colab/.test: pyproject.toml tests/colab.txt
	$(PYTHON) -m venv .venv-colab
	.venv-colab/bin/python -m pip install --disable-pip-version-check --constraint tests/colab.txt \
		--editable . ipykernel ipywidgets nbclient scikit-learn sympy pytest pytest-xdist
	touch $@
