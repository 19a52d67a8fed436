PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.linkwell-installed
READY := $(VENV)/.linkwell-ready
STUBS ?= serving
# Root ignores file modes, which would hide faults that every other user meets.
OVERRIDES := -dac_override,-dac_read_search,-fowner
AS_USER := $(if $(filter 0,$(shell id -u)),setpriv --bounding-set=$(OVERRIDES) --inh-caps=$(OVERRIDES))

.PHONY: demo test lint docs stubs check-stubs check-deploy check-install gpu-check

demo: $(INSTALLED)
	$(BIN)/linkwell demo

# Bytecode is kept, or every process that a test starts would compile its imports again.
test: $(READY)
	PYTHONDONTWRITEBYTECODE= OMP_NUM_THREADS=1 $(AS_USER) \
		$(BIN)/pytest -q -n auto --maxprocesses 4 --dist loadfile

lint: $(READY) check-stubs
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/buf lint protos

docs: $(READY)
	$(BIN)/python docs/reference/generate.py

stubs: $(READY)
	$(BIN)/python -m grpc_tools.protoc -Ilinkwell_serving/generated=protos/linkwell/v1 \
		--python_out=$(STUBS) --pyi_out=$(STUBS) --grpc_python_out=$(STUBS) \
		--include_source_info -o$(STUBS)/linkwell_serving/generated/link_prediction.binpb \
		linkwell_serving/generated/link_prediction.proto

check-stubs: $(READY)
	fresh=$$(mktemp -d) && trap 'rm -r "$$fresh"' EXIT && \
		mkdir -p "$$fresh/linkwell_serving/generated" && $(MAKE) -s stubs STUBS="$$fresh" && \
		diff -r -x __init__.py -x __pycache__ "$$fresh/linkwell_serving/generated" \
			serving/linkwell_serving/generated

check-deploy: $(READY)
	VENV=$(VENV) bash .ci/check-deploy

check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

# With the Python that is in use, since it must run on whatever a GPU machine has installed.
gpu-check:
	PYTHONPATH=$(CURDIR)$(foreach own,api core export serving training,:$(CURDIR)/$(own)) \
		$(PYTHON) -m benchmarks.gpu_check

$(INSTALLED): pyproject.toml constraints.txt
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q --no-compile -c constraints.txt torch==2.13.0
	$(BIN)/pip install -q --no-compile -c constraints.txt -e ".[cpu,train]"
	touch $@

$(READY): $(INSTALLED)
	$(BIN)/pip install -q --no-compile -c constraints.txt -e ".[dev]"
	touch $@
