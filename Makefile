PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# Most tests wait on servers rather than compute, so there are more workers than cores.
PYTEST := $(BIN)/pytest -n 4 --dist loadgroup -ra

.PHONY: run test test-secrets test-limits test-daemon test-install test-keystone demo bench fuzz docs lint format clean

run: $(READY)
	$(BIN)/nodeprobe run $(ARGS)

test: $(READY)
	$(PYTEST) $(ARGS)

test-secrets: $(READY)
	$(BIN)/pytest -ra -m slow tests/cli/test_secrets.py $(ARGS)

test-limits: $(READY)
	$(BIN)/pytest -ra -m '' tests/test_limits.py tests/explain/test_input_limits.py $(ARGS)

test-daemon: $(READY)
	$(BIN)/pytest -ra -m slow tests/daemon $(ARGS)

test-install: $(READY)
	$(BIN)/pytest -ra -m slow tests/stories/test_install.py $(ARGS)

test-keystone: $(READY)
	$(BIN)/pytest -ra -m slow tests/checks/test_real_keystone.py $(ARGS)

demo: $(READY)
	@$(BIN)/python -m tests.lab.demo

# It measures what the packages install, unless it is given another nodeprobe.
ifeq ($(NODEPROBE_TEST_COMMAND)$(NODEPROBE_TEST_PYTHON),)
bench: build/root.done
bench: export NODEPROBE_TEST_COMMAND = \
	$(CURDIR)/build/root/usr/lib/nodeprobe/bin/python3 -IBOO -m nodeprobe
endif
bench: $(READY)
	@$(BIN)/python -m tests.benchmarks $(ARGS)

# The property-based tests of every parser, with far more examples.
fuzz: $(READY)
	$(PYTEST) -m hypothesis --hypothesis-profile long --timeout 3600 $(ARGS)

docs: $(READY)
	$(BIN)/python -m tests.test_docs

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(READY)
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

clean:
	rm -rf $(VENV) build dist

$(READY): pyproject.toml requirements-dev.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' || \
		{ echo "nodeprobe needs Python 3.11 or later: name one with make PYTHON=python3.12" >&2; exit 2; }
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check -r requirements-dev.txt -e .
	touch $@

include packaging/packaging.mk

# 200 containers coming and going on the machine's Docker engine.
.PHONY: test-churn
test-churn: $(READY)
	$(BIN)/pytest -ra -m slow --timeout 1200 tests/sources $(ARGS)

# A real kubelet in emulated guests: see docs/lab.md.
GUESTS ?= 1
DEB ?= build/node/nodeprobe.deb
.PHONY: test-node node-tools
test-node: node-tools $(READY) $(DEB)
	NODEPROBE_TEST_DEB="$(abspath $(DEB))" NODEPROBE_RECORD="$(RECORD)" \
		$(BIN)/pytest -ra -v --tb=short -m slow -n $(GUESTS) --maxschedchunk 1 tests/node \
		-k "$(subst $() , or ,$(strip $(ONLY)))" $(ARGS)

node-tools:
	@tests/node/install-tools.sh
	@$(NEEDS) micromamba

# The lowest compression, since this package goes no further than the guest.
build/node/nodeprobe.deb: build/root.done
	mkdir -p $(@D)
	DPKG_DEB_COMPRESSOR_LEVEL=0 packaging/deb/build.sh build/root $(VERSION) $@
