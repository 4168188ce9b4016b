# Each target sets up what it needs: see scripts/setup.
export PATH := $(CURDIR)/.venv/bin:$(CURDIR)/.tools/bin:$(PATH)
BIN := $(CURDIR)/.venv/bin
WORKERS ?= 2

.PHONY: demo inference test test-slow lint test-upstream test-vm bench lock

demo:
	@scripts/setup run
	@cd examples/demo && $(BIN)/covey run --offline --fast-probes -f demo.yaml -- python3 show.py

# PROMPT and SIZE reach show.py through the environment, so that neither make nor the shell expands them.
# Only the command line counts, since some shells export a PROMPT of their own.
given = $(if $(filter command line,$(origin $1)),$(value $1))
unexport PROMPT SIZE
inference: export INFERENCE_PROMPT := $(call given,PROMPT)
inference: export INFERENCE_SIZE := $(call given,SIZE)
inference:
	@scripts/setup inference
	@PATH="$$PWD/.inference/venv/bin:$$PATH" $(BIN)/covey run --offline -- $(BIN)/python -u examples/inference/show.py \
		$${INFERENCE_PROMPT:+"--prompt=$$INFERENCE_PROMPT"} $${INFERENCE_SIZE:+"--size=$$INFERENCE_SIZE"}

test:
	@scripts/setup test
	$(BIN)/python -m tests.support.budget --workers $(WORKERS) -- $(BIN)/pytest -q -n $(WORKERS) --dist loadfile

test-slow:
	@scripts/setup test
	$(BIN)/python -m tests.support.budget --workers $(WORKERS) --times 3 -- $(BIN)/pytest -q -n $(WORKERS) --dist loadfile tests/slow

lint:
	@scripts/setup python
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test-upstream:
	@scripts/setup upstream
	$(BIN)/pytest -q tests/upstream

test-vm:
	@scripts/setup vm
	$(BIN)/pytest -s tests/vm $(if $(ONLY),-k '$(ONLY)')

bench:
	@scripts/setup bench
	$(BIN)/python -m bench $(ONLY)

# Needs uv. The lock names no index, so it installs from any.
lock:
	uv pip compile --quiet --universal --python-version 3.11 --extra dev --no-header --no-annotate \
		pyproject.toml -o requirements.lock
