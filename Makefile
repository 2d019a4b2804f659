PYTHON ?= python3
VENV ?= .venv
WORKERS ?= 2
VENV_PYTHON = $(VENV)/bin/python
PACKAGING = $(CURDIR)/build/_packaging
MACHINE = $(shell uname -m)

.PHONY: test lint test-go test-python test-race test-wheel test-install ext wheel clean

# Everything, on a fresh machine that has Go, a C compiler and Python.
test: lint test-go test-python

lint: $(VENV)/installed
	@unformatted=$$(gofmt -l $$(go list -f '{{.Dir}}' ./...)); test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	go tool staticcheck ./...
	$(VENV_PYTHON) -m ruff check
	$(VENV_PYTHON) -m ruff format --check
	$(VENV_PYTHON) -m mypy

# The environment comes first on the PATH, so that Go's tests find the NVRTC in it.
test-go: $(VENV)/installed
	PATH="$(abspath $(VENV))/bin:$$PATH" go test ./...

# The runtime's tests under Go's race detector.
test-race: $(VENV)/installed
	PATH="$(abspath $(VENV))/bin:$$PATH" go test -race ./pkg/... ./examples/...

test-python: $(VENV)/installed
	$(VENV_PYTHON) pybind/build_extension.py
	$(VENV_PYTHON) -m pytest --numprocesses $(WORKERS) --dist worksteal

# The extension library, in place in python/halgo. PYTHON needs pybindgen.
ext:
	$(PYTHON) pybind/build_extension.py

# An sdist and, built from it, a manylinux wheel for PYTHON, in dist/. Zig links against an old glibc's symbols.
wheel:
	rm -rf $(PACKAGING)
	$(PYTHON) -m venv $(PACKAGING)
	$(PACKAGING)/bin/pip install --quiet auditwheel build patchelf ziglang==0.17.1
	CC="$$(echo $(PACKAGING)/lib/python*/site-packages/ziglang/zig) cc -target $(MACHINE)-linux-gnu.2.28" \
		$(PACKAGING)/bin/python -m build --quiet --outdir $(PACKAGING)/out
	PATH="$(PACKAGING)/bin:$$PATH" auditwheel repair --plat manylinux_2_28_$(MACHINE) --wheel-dir dist $(PACKAGING)/out/*.whl
	cp $(PACKAGING)/out/*.tar.gz dist/

# Installs the wheel in a clean environment outside the checkout, and runs the README's example.
test-wheel: wheel
	$(PYTHON) tests/check_installs.py wheel

# The same for the wheel with no compiler but Zig's, the sdist and the last commit.
test-install: test-wheel
	$(PYTHON) tests/check_installs.py zig sdist commit

clean:
	rm -rf build dist python/*.egg-info python/halgo/*.so

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV_PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@
