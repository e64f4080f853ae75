PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: setup demo test lint

setup: $(READY)

$(READY): pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: $(READY)
	mkdir -p runs
	folder=$$(mktemp -d runs/demo-XXXX) && \
	$(BIN)/stocktune simulate $$folder/market.parquet && \
	$(BIN)/stocktune search --bars $$folder/market.parquet --sectors $$folder/market-sectors.csv \
		--options $$folder/market-options.csv --trials 45 --epochs 1 --out $$folder/run && \
	$(BIN)/stocktune report $$folder/run --out $$folder/report.html

test: $(READY)
	$(BIN)/pytest --numprocesses 2 --dist loadfile

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
