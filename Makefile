PYTHON ?= python3.11
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
UV_VERSION := 0.14.0

.PHONY: install test lint lock

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

$(INSTALLED): requirements.lock pyproject.toml setup.py | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --requirements requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

# mypy does not follow setup.py's mapping, so it reads a tree of links in the installed shape.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && mkdir $$tree/t2t_avsd \
	  && ln -s "$(CURDIR)"/t2t_avsd/* "$(CURDIR)"/problems "$(CURDIR)"/models "$(CURDIR)"/hparams $$tree/t2t_avsd \
	  && (cd $$tree && "$(abspath $(BIN))/mypy" --config-file="$(CURDIR)/pyproject.toml" --package t2t_avsd); \
	  status=$$?; rm -r $$tree; exit $$status

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version=3.11 --no-header --no-annotate \
	  --extra=dev --extra=encoders --extra=tfds pyproject.toml --output-file=requirements.lock
