# Every target creates .venv when it is missing, and needs only Python 3.11+ and make.
PYTHON ?= python3
BIN := .venv/bin
BASE := .venv/.base
DEV := .venv/.dev
BENCH := .venv/.bench

.PHONY: reproduce lab test test-install lint export bench

reproduce: $(BASE)  ## both papers' tables and figure, measured
	$(BIN)/python -m hdcml.replication.report

lab: $(DEV)  ## JupyterLab on the notebooks, open at the tour
	. $(BIN)/activate && jupyter lab nbs/00_tour.ipynb

test: $(DEV)  ## every notebook in a fresh kernel, the chapters again with other settings, and the tests of the exported package
	. $(BIN)/activate && OMP_NUM_THREADS=1 pytest --nbmake --nbmake-timeout=900 -n auto --dist worksteal

test-install: $(DEV)  ## a wheel, an sdist, a git URL and the oldest dependencies, each in a new environment
	$(BIN)/pytest tests/install -n auto

lint: $(DEV)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

export: $(DEV)  ## write hdcml/ from the notebooks
	$(BIN)/nbdev-export

BENCH_PAGES := nbs/7_guides/07_performance.ipynb nbs/index.ipynb

bench: $(BENCH) $(DEV)  ## timings beside the peers, and the pages that show them; PARTS="algebra cml:peers" runs some
	$(BIN)/python -m benchmarks $(PARTS)
	. $(BIN)/activate && for page in $(BENCH_PAGES); do jupyter execute --inplace $$page && nbdev-clean --fname $$page || exit 1; done
	$(MAKE) readme

$(BIN)/python:
	$(PYTHON) -m venv .venv

$(BASE): settings.ini | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(DEV) $(BENCH): .venv/.%: settings.ini | $(BIN)/python
	$(BIN)/pip install --quiet --editable ".[$*]"
	touch $@ $(BASE)

include docs.mk
