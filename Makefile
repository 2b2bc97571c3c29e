PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test test-timm lint sanitize

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard csrc/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/partwhole train capsnet mnist-mini --minutes 1

test: setup
	$(BIN)/python -m pytest -q

# timm's torchvision does not import beside the pinned CPU build of torch, so it gets an
# environment of its own. This takes several GB, and fetches weights.
test-timm:
	$(PYTHON) -m venv build/timm
	build/timm/bin/python -m pip install --quiet '.[timm]' pytest
	build/timm/bin/python -c 'import timm'
	build/timm/bin/python -m pytest -q tests/test_features.py -k backbone

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# The kernel tests again, on a build with the address sanitizer. Needs GCC on Linux.
sanitize: setup
	$(BIN)/python -m pip install --quiet --no-deps --upgrade --target build/sanitized . \
		--config-settings cmake.define.PARTWHOLE_SANITIZE=ON
	LD_PRELOAD="$$(c++ -print-file-name=libasan.so) $$(c++ -print-file-name=libstdc++.so)" \
		ASAN_OPTIONS=detect_leaks=0 PARTWHOLE_TEST_KERNELS=build/sanitized/partwhole \
		$(BIN)/python -m pytest -q tests/ops -m kernel
