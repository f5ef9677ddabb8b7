PYTHON_VERSION := $(file < .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/installed
UV_VERSION := 0.14.1

DEMO ?= demo
YARDSTICK_VENV ?= .venv-yardstick
VIDEO_YARDSTICK_VENV ?= .venv-video-yardstick
DIALOGUES ?= $(T2T_AVSD_TEST_DATA)/avsd/valid_set.json

.PHONY: install demo serve test quick lint bench lock

install: $(INSTALLED)

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check uv==$(UV_VERSION)

$(INSTALLED): requirements.lock pyproject.toml setup.py | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --compile-bytecode \
	  --requirements requirements.lock
	$(BIN)/uv pip install --quiet --python $(BIN)/python --no-deps --no-build-isolation --editable .
	touch $@

demo: $(INSTALLED)
	$(BIN)/t2t-avsd-datagen --problem=toy --data_dir=$(DEMO)/data
	$(BIN)/t2t-avsd-trainer --problem=toy --model=question_guided --hparams_set=question_guided_tiny \
	  --data_dir=$(DEMO)/data --output_dir=$(DEMO)/run
	$(BIN)/t2t-avsd-decoder --output_dir=$(DEMO)/run --data_dir=$(DEMO)/data --eval_use_test_set \
	  --decode_to_file=$(DEMO)/answers.json --references_to_file=$(DEMO)/references.json --overwrite
	$(BIN)/t2t-avsd-score --protocol=nlgeval \
	  --hypotheses=$(DEMO)/answers.json --references=$(DEMO)/references.json
	$(BIN)/t2t-avsd-exporter --output_dir=$(DEMO)/run --export_dir=$(DEMO)/export --overwrite
	@$(BIN)/python examples/show_answers.py $(DEMO)/answers.json $(DEMO)/references.json
	@printf '\n%-12s%s' Dataset $(DEMO)/data Run $(DEMO)/run Answers $(DEMO)/answers.json \
	  SavedModel $(DEMO)/export
	@printf '\n\nNext: make serve MODEL=$(DEMO)/export\n'

# MODEL is an export, a run or hf:OWNER/NAME. With none, the default pretrained model is served.
MODEL_FLAG = $(if $(filter hf:%,$(MODEL)),pretrained,$(if $(wildcard $(MODEL)/run.json),output_dir,export_dir))

serve: $(INSTALLED)
	@test "$(MODEL)" != $(DEMO)/export || test -d $(DEMO)/export || $(MAKE) demo
	$(BIN)/t2t-avsd-server $(if $(MODEL),--$(MODEL_FLAG)="$(MODEL)") --open_browser

test: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile

quick: lint
	$(BIN)/pytest --numprocesses=2 --dist=loadfile -m "not slow"

# mypy does not follow setup.py's mapping, so it reads a tree of links in the installed shape.
lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	tree=$$(mktemp -d) && mkdir $$tree/t2t_avsd \
	  && ln -s "$(CURDIR)"/t2t_avsd/* "$(CURDIR)"/problems "$(CURDIR)"/models "$(CURDIR)"/hparams $$tree/t2t_avsd \
	  && (cd $$tree && "$(abspath $(BIN))/mypy" --config-file="$(CURDIR)/pyproject.toml" \
	    --cache-dir="$(CURDIR)/.mypy_cache" --package t2t_avsd); \
	  status=$$?; rm -r $$tree; exit $$status

$(YARDSTICK_VENV)/installed: Makefile
	$(PYTHON) -m venv $(YARDSTICK_VENV)
	$(YARDSTICK_VENV)/bin/pip install --quiet --disable-pip-version-check torch==2.13.0 numpy==2.5.5 \
	  transformers==5.27.1
	touch $@

# SmolVLM2's video processor needs torchvision, which takes its own build of PyTorch.
$(VIDEO_YARDSTICK_VENV)/installed: Makefile
	$(PYTHON) -m venv $(VIDEO_YARDSTICK_VENV)
	$(VIDEO_YARDSTICK_VENV)/bin/pip install --quiet --disable-pip-version-check torch==2.14.1 \
	  torchvision==0.29.1 transformers==5.27.1 av nltk num2words sentencepiece protobuf
	touch $@

bench: $(INSTALLED) $(YARDSTICK_VENV)/installed
	$(BIN)/python benchmarks/speed.py "$(DIALOGUES)" \
	  --yardstick_python=$(YARDSTICK_VENV)/bin/python $(BENCH_FLAGS)

lock: | $(BIN)/uv
	$(BIN)/uv pip compile --quiet --universal --python-version=$(PYTHON_VERSION) --no-header \
	  --no-annotate --upgrade --extra=dev --extra=encoders --extra=tfds \
	  pyproject.toml --output-file=requirements.lock
