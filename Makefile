PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready

.PHONY: demo test lint format schema bench constraints clean

demo: $(READY)
	@PATH="$(abspath $(BIN)):$$PATH" sh examples/demo.sh

# Three workers keep two cores busy, since the tests of servers often wait.
# The slow tests lie together, so an idle worker takes some from a busy one.
WORKERS ?= 3
test: $(READY)
	$(BIN)/pytest --numprocesses $(WORKERS) --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

schema: $(READY)
	$(BIN)/python -c 'import json, notetree.render.diff_json as r; print(json.dumps(r.DiffReport.model_json_schema(), indent=2))' > docs/diff.schema.json

# A folder of notes or a file of merge cases: see docs/benchmarks.md.
CORPUS ?= docs
bench: $(READY)
	$(BIN)/python -m benchmarks $(CORPUS)

constraints:
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --editable '.[dev]'
	{ head -n 1 constraints.txt; $(BIN)/pip freeze --exclude-editable; } > constraints.new
	mv constraints.new constraints.txt

clean:
	rm -rf $(VENV) build dist

$(READY): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "notetree needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	$(BIN)/python -m compileall -q domain plugin bridge cli
	@touch $@
