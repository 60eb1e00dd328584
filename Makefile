BIN := .venv/bin
RELEASE := 515dc43
BENCH_EXTRAS := .[bench,deep]

.PHONY: demo test endurance bench lint install pins

demo: install
	$(BIN)/airwarden demo

test: install node_modules/.package-lock.json
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

# Kills, sixty unattended days and a Dask cluster. Up to half an hour.
endurance: install
	OMP_NUM_THREADS=1 $(BIN)/pytest --capture no tests/endurance

# SERIES is a directory of the public series; see docs/figures.md. PARTS selects benchmarks other than the default ones.
bench: install .venv/release/bin/airwarden
	$(if $(PARTS),./install.sh .venv --editable "$(BENCH_EXTRAS)")
	$(BIN)/python -m benchmarks "$(or $(SERIES),$(error Give the series' directory: make bench SERIES=DIR))" $(PARTS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# An editable install compiles nothing. Where PYTHONDONTWRITEBYTECODE is set, every command would start a second slower.
install: .venv/installed
	@$(BIN)/python -m compileall -q airwarden cli deployments flows reports research storage tasks

.venv/installed: pyproject.toml constraints.txt .python-version
	@echo "Installing into .venv"
	@./install.sh .venv --editable ".[dev]"
	@touch $@

# The release that the benchmarks compare with.
.venv/release/bin/airwarden: | .venv/installed
	$(BIN)/uv venv --quiet --clear --no-project --python $(BIN)/python .venv/release
	git show $(RELEASE):constraints.txt | $(BIN)/uv pip install --quiet --compile-bytecode --python .venv/release \
		--constraint - "airwarden @ git+file://$(CURDIR)@$(RELEASE)"

# axe-core and the Can I Email data, for the tests of the pages and mails.
node_modules/.package-lock.json: package-lock.json
	npm ci --no-audit --no-fund

# Moves every pin to the latest release.
pins:
	$(BIN)/uv pip compile --quiet --upgrade pyproject.toml --extra dev --extra deep --universal \
		--python-version $$(cat .python-version) --no-header --no-annotate --output-file constraints.txt
