PYTHON ?= python3
VENV ?= .venv
VENV_PYTHON = $(VENV)/bin/python

.PHONY: test lint test-go test-python ext wheel clean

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

test-python: $(VENV)/installed
	$(VENV_PYTHON) pybind/build_extension.py
	$(VENV_PYTHON) -m pytest

# The extension library, in place in python/halgo. PYTHON needs pybindgen.
ext:
	$(PYTHON) pybind/build_extension.py

# A wheel for PYTHON, in dist/.
wheel:
	rm -rf build/lib.*
	$(PYTHON) -m pip wheel --no-deps --wheel-dir dist .

clean:
	rm -rf build dist python/*.egg-info python/halgo/*.so

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(VENV_PYTHON) -m pip install --quiet --editable '.[dev]'
	touch $@
