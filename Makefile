PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: setup demo test test-timm test-install lint sanitize bench docs dist

setup: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt CMakeLists.txt $(wildcard csrc/*)
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: setup
	$(BIN)/partwhole train capsnet mnist-mini --minutes 1

test: setup
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -q --numprocesses 2 --dist worksteal

# timm's torchvision does not import beside the pinned CPU build of torch, so it gets an
# environment of its own. This takes several GB, and fetches weights.
test-timm:
	$(PYTHON) -m venv build/timm
	build/timm/bin/python -m pip install --quiet '.[timm]' pytest
	build/timm/bin/python -c 'import timm'
	build/timm/bin/python -m pytest -q tests/runs/test_features.py -k backbone

# Installs the wheel, a git URL and a build without a compiler, outside the checkout.
test-install: dist
	tests/install.sh

dist: setup
	$(BIN)/python -m build

docs: setup
	$(BIN)/mkdocs build --strict

# Only labml-nn's routing layer is used, and that needs nothing but torch.
bench: setup
	$(BIN)/python -m pip install --quiet --no-deps labml-nn fpsample opencv-python-headless
	$(BIN)/python benchmarks/speed.py --page docs/performance.md $(BENCH_FLAGS)
	rm -rf build/finder-bench
	$(BIN)/python benchmarks/finder_speed.py build/finder-bench $(FINDER_FLAGS)
	rm -rf build/checker-bench
	$(BIN)/python benchmarks/checker_speed.py build/checker-bench $(CHECKER_FLAGS)

# `make bundle-capsnet`, `make bundle-scae` and `make bundle-finder` each rebuild a bundled run.
FLAGS_capsnet := --data.ink --minutes 5
FLAGS_scae := --data.ink --minutes 10
FLAGS_finder := --minutes 10
BUNDLE = $(subst finder-mnist,finder-digits,$*-mnist)
bundle-%: setup
	rm -rf build/$(BUNDLE)
	$(BIN)/partwhole train $* mnist $(FLAGS_$*) --out build/$(BUNDLE)
	cd build/$(BUNDLE) && cp run.json *.safetensors metrics.jsonl README.md ../../src/partwhole/bundled/$(BUNDLE)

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
