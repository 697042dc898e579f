# Needs only Python 3.11+ and make. uv lives in .venv too, and installs the versions in constraints.txt.
PYTHON ?= python3
CORES ?= all
BIN := .venv/bin
READY := .venv/.ready
INSTALL := .ci/uv pip install --quiet --python $(BIN)/python --constraint constraints.txt

.PHONY: install run test test-slow lint test-slurm test-rocm mutation dag schema pins

install: $(READY)

run: $(READY)
	@$(BIN)/tunemerge run --cores $(CORES) $(ARGS)

test: $(READY) lint
	$(BIN)/pytest -n auto -m "not slow and not slurm and not rocm" $(ARGS)

test-slow: $(READY)
	$(BIN)/pytest -n auto -m "slow and not slurm" $(ARGS)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs root and Debian's slurm-wlm, munge and iproute2.
test-slurm: $(READY)
	tests/slurm/with-cluster $(BIN)/pytest -m slurm

# Needs real builds of rocBLAS and hipBLASLt, and skips without them; see CONTRIBUTING.md.
test-rocm: $(READY)
	$(BIN)/pytest -m rocm $(ARGS)

mutation: $(READY)
	$(INSTALL) --group mutation
	tests/mutation/run $(ARGS)

# Needs Graphviz. `tred` leaves out each edge that a longer path implies.
dag: $(READY)
	$(BIN)/snakemake --rulegraph | tred | dot -Tsvg -Grankdir=LR > docs/dag.svg

schema: $(READY)
	$(BIN)/python -c "import json, tunemerge.config.reader as c; print(json.dumps(c.json_schema(), indent=1))" > config/config.schema.json

# Keeps each version that pyproject.toml still allows. ARGS=--upgrade takes the newest.
pins: | $(BIN)/uv
	.ci/uv pip compile --quiet --universal --python $(BIN)/python --python-version 3.11 --no-annotate \
		--custom-compile-command "make pins" --group dev --group mutation pyproject.toml --output-file constraints.txt $(ARGS)

$(BIN)/uv:
	@$(PYTHON) -m venv .venv
	@$(BIN)/python -m pip install --quiet uv

$(READY): pyproject.toml constraints.txt | $(BIN)/uv
	@echo "Installing into .venv"
	@$(INSTALL) --compile-bytecode --editable . --group dev
	@$(BIN)/python -m compileall -q lib
	@touch $@
