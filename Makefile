PYTHON ?= $(or $(shell command -v python$$(cat .python-version)),python3)
CONFIG ?= configs/multi30k.yaml
RUN    ?= runs/$(basename $(notdir $(CONFIG)))
SPLIT  ?= test_2016_flickr
EOLE_PYTHON ?= python3.13

BIN   := .venv/bin
# Each of these installs on top of the one before.
CORE  := .venv/.core
READY := .venv/.ready
TOOLS := .venv/.tools
PIP   := $(BIN)/pip install --quiet --constraint constraints.txt
# The default editable install loses to a clone named gmnmt that lies beside the user's script.
EDITABLE := --config-settings editable_mode=compat --editable

# IMAGES is one folder, or several with spaces between them.
comma  := ,
FOLDERS = $(if $(shell test -d "$(IMAGES)" && echo one),$(IMAGES),[$(foreach f,$(IMAGES),'$(f)'$(comma))])
DATA    = $(if $(MULTI30K),"data.multi30k=$(MULTI30K)") $(if $(IMAGES),"data.images=$(FOLDERS)") \
          $(if $(ENTITIES),"data.entities=$(ENTITIES)") $(SET)
DECODE  = $(BIN)/gmnmt translate --model "$(RUN)" $(if $(BEAM),--beam $(BEAM))

.PHONY: demo test test-large lint train best translate bleu bench
.NOTPARALLEL:

demo: $(CORE)
	@$(BIN)/python scripts/demo.py

test: lint
	OMP_WAIT_POLICY=passive $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

test-large: $(TOOLS)
	$(BIN)/pytest -m large

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# make passes SIGTERM to its shell alone; without exec, gmnmt would run on and keep the run locked.
train: $(READY)
	@exec $(BIN)/gmnmt train "$(CONFIG)" $(DATA) --run "$(RUN)"

# Two teachers translate the captions that have no translation, and the first learns from them.
best: $(READY)
	@$(MAKE) -s train CONFIG=configs/multi30k.yaml RUN=runs/multi30k
	@$(MAKE) -s train CONFIG=configs/plain.yaml RUN=runs/plain
	@$(MAKE) -s data/task2.de
	@$(MAKE) -s train CONFIG=configs/self-training.yaml RUN=runs/self-training
	@$(MAKE) -s train CONFIG=configs/best.yaml

data/task2.de: runs/multi30k/weights.safetensors runs/plain/weights.safetensors
	@echo "Translating task 2's captions into $@" >&2
	@$(BIN)/python scripts/task2.py $(if $(MULTI30K),"$(MULTI30K)") > data/task2.en
	@exec $(BIN)/gmnmt translate data/task2.en --model runs/multi30k --model runs/plain --beam 2 > $@.part
	@mv $@.part $@

translate: $(READY)
ifdef INPUT
	@exec $(DECODE) "$(INPUT)"
else
	@output=$$(mktemp) && trap 'rm -f "$$output"' EXIT && $(DECODE) --split "$(SPLIT)" > "$$output" \
		&& cat "$$output" > "$(RUN)/$(SPLIT).hyp" && echo "Wrote $(RUN)/$(SPLIT).hyp" >&2
endif

bleu: $(READY)
	@$(BIN)/python scripts/bleu.py "$(RUN)/$(SPLIT).hyp" "$(RUN)/$(SPLIT)".ref* \
		$$(test -e "$(RUN)/$(SPLIT).ref1" && echo --captions)

bench: .venv/.peers .venv-eole/.ready
	@$(BIN)/python -m scripts.bench --eole .venv-eole $(if $(MULTI30K),--multi30k "$(MULTI30K)") \
		$(if $(IMAGES),--images "$(IMAGES)") $(ARGS)

$(CORE): setup.cfg constraints.txt
	@echo "Installing into .venv" >&2
	@$(PYTHON) -m venv $$([ "$$($(BIN)/python -V 2>&1)" = "$$($(PYTHON) -V)" ] || echo --clear) .venv
	@$(PIP) $(EDITABLE) . >&2
	@touch $@

$(READY): $(CORE)
	@$(PIP) $(EDITABLE) ".[vision,pretrained,plots,tensorboard]" >&2
	@touch $@

$(TOOLS): $(READY)
	@$(PIP) $(EDITABLE) ".[test]" >&2
	@touch $@

.venv/.peers: $(READY) scripts/bench/peers.txt
	@$(PIP) --requirement scripts/bench/peers.txt >&2
	@touch $@

# Eole needs an older torch, and a library that has no build for a later Python.
.venv-eole/.ready:
	@$(EOLE_PYTHON) -m venv .venv-eole
	@.venv-eole/bin/pip install --quiet aiohttp eole==0.6.4 >&2
	@touch $@
