PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-fast compiled lint bench storm mutants reference

demo: .venv/.product
	@PATH="$(CURDIR)/$(BIN):$$PATH" sh plans/demo.sh

# More workers than cores, because many tests wait for a lease or a timeout.
test: compiled .venv/dbt/.installed .venv/vault/.installed .venv/oidc/.installed
	$(BIN)/pytest -n 5 --dist loadgroup --no-loadscope-reorder

test-fast: compiled
	SEEDS=3 $(BIN)/pytest -n 2 --dist loadfile $(addprefix tests/,config engine expr plan schedule test_docs.py) \
		-k 'not (test_limits or thousand or year_of_nights or long_file)'

# The tests start many Pythons, which are slow if the environment keeps them from writing bytecode.
compiled: .venv/.test
	$(BIN)/python -m compileall -q wloadctl

lint: .venv/.test .venv/.lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict wloadctl
	$(BIN)/lint-imports --no-cache

bench: .venv/.bench
	$(BIN)/python -m benchmarks

storm: .venv/.product
	$(BIN)/python -m benchmarks.storm

# It keeps its results in mutants/, and goes on from them. `mutmut show NAME` prints a survivor.
mutants: .venv/.mutants
	$(BIN)/mutmut run
	$(BIN)/mutmut results
	$(BIN)/mutmut export-cicd-stats && cat mutants/mutmut-cicd-stats.json

reference: .venv/.product
	$(BIN)/python -m docs.generate

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.product: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	@touch $@

# dbt pins many libraries, so it has an environment of its own. Where it will not install or start, its tests say so.
.venv/dbt/.installed: | $(BIN)/python
	$(PYTHON) -m venv --clear $(@D)
	-$(@D)/bin/pip install --quiet --disable-pip-version-check 'dbt-core~=1.9.0' 'dbt-duckdb~=1.9.0' \
		&& $(@D)/bin/python -c 'import dbt.cli.main' && touch $@

# Two servers that the tests run. Without micromamba or npm, those tests say what is missing.
.venv/vault/.installed: | $(BIN)/python
	-micromamba create --quiet --yes --prefix $(CURDIR)/$(@D) --channel conda-forge vault && touch $@

.venv/oidc/.installed: | $(BIN)/python
	-npm install --silent --no-audit --no-fund --no-package-lock --prefix $(@D) oidc-provider@8 && touch $@

.venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --editable '.[$*]'
	@touch $@
