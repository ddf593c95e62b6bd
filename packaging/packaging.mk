# Included by the Makefile, which defines BIN, READY and PYTEST.

VERSION := $(shell sed -n 's/^__version__ = "\(.*\)"/\1/p' nodeprobe/__init__.py)
WHEEL := dist/nodeprobe-$(VERSION)-py3-none-any.whl
BASE_IMAGE ?= debian:12-slim
IMAGE ?= nodeprobe:$(VERSION)
PIP := $(BIN)/pip --quiet --disable-pip-version-check
NEEDS := packaging/tools/needs.sh
BUNDLED_PYTEST := NODEPROBE_TEST_COMMAND="$(CURDIR)/build/bundled/bin/python3 -OO -m nodeprobe" \
	$(subst $(BIN)/,build/bundled/bin/,$(PYTEST))
# Folders too, so that a deleted file is noticed. Plain `docs` would name the phony target.
SHIPPED := README.md pyproject.toml \
	$(shell find nodeprobe docs/. systemd packaging -name __pycache__ -prune -o -print)

.PHONY: packages image test-packages test-bundled test-interpreter package-tools interpreter-tools

packages: package-tools dist/SHA256SUMS

image: build/root.done
	@$(NEEDS) docker
	docker build --build-arg BASE_IMAGE=$(BASE_IMAGE) --tag $(IMAGE) \
		--file packaging/container/Dockerfile build/root

test-packages: packages test-interpreter
	$(BIN)/pytest -ra -m slow tests/packaging $(ARGS)

test-bundled: build/bundled.done
	$(BUNDLED_PYTEST) $(ARGS)

# The files are named, since collecting all the others would take longer than the tests.
test-interpreter: build/bundled.done
	$(BUNDLED_PYTEST) -m 'interpreter and not slow' \
		$$(grep -rl --include='test_*.py' mark.interpreter tests)

package-tools:
	@$(NEEDS) micromamba strip readelf dpkg-deb rpmbuild

interpreter-tools:
	@$(NEEDS) micromamba strip readelf

# The prefix is compiled into OpenSSL, which must not look for its settings in the builder's folder.
build/runtime.done: packaging/interpreter.txt packaging/requirements.txt packaging/tools/runtime.py \
		| interpreter-tools $(READY)
	rm -rf $@ build/conda build/runtime build/licences
	CONDA_OVERRIDE_GLIBC=2.28 micromamba create --yes --quiet --no-pyc \
		--prefix "$(CURDIR)/build/conda" --relocate-prefix /usr/lib/nodeprobe \
		--override-channels --channel conda-forge --file packaging/interpreter.txt
	$(BIN)/python packaging/tools/runtime.py build/conda build/runtime build/licences
	rm -rf build/conda
	touch $@

$(WHEEL): $(SHIPPED) | $(READY)
	$(PIP) wheel --no-deps --wheel-dir dist .

build/root.done: build/runtime.done $(WHEEL)
	rm -rf $@ build/root
	packaging/tools/stage.sh build/runtime build/licences $(WHEEL) build/root
	touch $@

dist/SHA256SUMS: build/root.done
	rm -f $@ dist/*.deb dist/*.rpm
	packaging/deb/build.sh build/root $(VERSION) dist
	packaging/rpm/build.sh build/root $(VERSION) dist
	cp packaging/recipes/install.sh packaging/recipes/seal.sh dist
	cd dist && sha256sum $(notdir $(WHEEL)) *.deb *.rpm install.sh seal.sh > SHA256SUMS

# The test tools, over a copy of the shipped interpreter and libraries.
build/bundled.done: build/runtime.done requirements-dev.txt pyproject.toml
	rm -rf $@ build/bundled
	cp -a build/runtime build/bundled
	$(PIP) --python build/bundled/bin/python3 install --root-user-action=ignore --no-compile \
		--constraint requirements-dev.txt --editable . \
		hypothesis pytest pytest-timeout pytest-xdist standardwebhooks
	touch $@
