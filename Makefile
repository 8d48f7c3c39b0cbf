PYTHON ?= python3
BIN := .venv/bin
PEERS := bayesianbandits goodpoints hyperopt tqdm

.PHONY: run test lint bench

run: .venv/.run
	$(BIN)/stepcue serve $(OPTIONS)

# Each test process keeps to one thread of linear algebra, since the processes already fill the cores.
test: .venv/.test
	OPENBLAS_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal $(OPTIONS)

lint: .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv-bench/.ready
	.venv-bench/bin/python -m benchmarks $(if $(DATA),--data $(DATA)) $(ONLY)

.venv/.run: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/.test .venv/.lint: .venv/.%: .venv/.run
	$(BIN)/pip install --quiet --constraint constraints.txt --editable ".[$*]"
	touch $@

# nsquared asks for solvers that do not build on this Python. Of all that it asks for, it uses only hyperopt and tqdm here.
.venv-bench/.ready: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv-bench
	.venv-bench/bin/pip install --quiet --constraint constraints.txt --editable ".[test]" $(PEERS)
	.venv-bench/bin/pip install --quiet --no-deps nsquared
	touch $@
