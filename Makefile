# `make` builds build/kvseal. Each target first installs what it lacks; see scripts/setup.
#
#   make install  under PREFIX (/usr/local), staged in DESTDIR if that is set; also `make uninstall`
#   make deb, make wheel, make sbom   write to build/dist; see docs/install.md
#   make demo     shows the leak in a bare engine, and kvseal closing it
#   make test     unit tests, plain and sanitized, and end-to-end tests; PYTEST_ARGS narrows those
#   make test-engines   against the makers' own vLLM, SGLang, LMCache and LiteLLM; see docs/engines.md
#   make test-vllm      the quick part of that, on vLLM alone
#   make test-packages  lintian, and an install from a fresh clone, which compiles everything again
#   make lint     formatting, static analysis, types and the order of dependencies
#   make format   rewrites the code in the project's format
#   make fuzz     each fuzz target for FUZZ_SECONDS; FUZZ_TARGETS narrows them
#   make bench    measures; BENCH_ARGS=--help lists the options

PREFIX ?= /usr/local
JOBS ?= $(shell nproc)
# Tests spend much of their time waiting for a disk or a server.
TEST_JOBS ?= $(shell echo $$((2 * $(JOBS))))
FUZZ_SECONDS ?= 60

VENV := .deps/venv/bin
PYTHON := PYTHONPATH=python:tests/e2e:tests/engines $(VENV)/python
CTEST := ctest --output-on-failure --no-tests=error --parallel $(JOBS) --test-dir
C_FILES = $(shell find include src tests fuzz bench deploy -name '*.[ch]')

# $(call configure,FOLDER,OPTIONS) runs every time, so that packages installed since are found.
configure = cmake -G Ninja -S . -B $(1) --log-level=WARNING $(2) >/dev/null
compile = cmake --build $(1) --parallel $(JOBS) $(if $(2),--target $(2))

.PHONY: all demo test test-unit test-e2e test-engines test-vllm lint format fuzz bench clean
.PHONY: install uninstall deb wheel sbom test-packages test-tools test-servers test-programs
ifndef OVERLAP
.NOTPARALLEL:
endif

all:
	@scripts/setup build
	@$(call configure,build)
	@$(call compile,build)

install: all
	DESTDIR="$(DESTDIR)" cmake --install build --prefix "$(PREFIX)"

uninstall:
	@DESTDIR="$(DESTDIR)" scripts/uninstall "$(PREFIX)"

deb: all
	@scripts/setup deb
	@scripts/make-deb build/dist

wheel:
	@scripts/setup wheel
	@rm -rf python/build
	$(VENV)/python -m pip wheel --disable-pip-version-check --quiet --no-deps --no-build-isolation \
		--wheel-dir build/dist ./python

sbom: all
	@scripts/setup sbom
	@mkdir -p build/dist
	python3 scripts/make_sbom.py build/kvseal >build/dist/kvseal.cdx.json

demo: all
	@scripts/setup demo
	@$(PYTHON) demo/demo.py

bench: all
	@scripts/setup demo e2e tiers bench
	@$(PYTHON) bench/run.py $(BENCH_ARGS)

# Installing and both kinds of test each leave a core idle at times, so they overlap.
test:
	@$(MAKE) --no-print-directory --jobs OVERLAP=1 test-unit test-e2e

test-tools:
	@scripts/setup build unit

test-servers: test-tools
	@scripts/setup e2e packaging

test-programs: test-tools
	@$(call configure,build)
	$(call compile,build,all unit-tests)
	@$(call configure,build/asan,-DKVSEAL_SANITIZE=ON)
	$(call compile,build/asan,all unit-tests)

test-unit: test-programs
	@scripts/setup tiers
	$(CTEST) build
	$(CTEST) build/asan

test-e2e: test-programs test-servers
	KVSEAL=build/asan/kvseal $(PYTHON) -m pytest --dist loadfile --no-loadscope-reorder \
		-n $(TEST_JOBS) --maxprocesses 8 $(PYTEST_ARGS)

# One test at a time: they share each engine, and read its counters.
test-engines: all
	@scripts/setup vllm sglang lmcache litellm
	$(PYTHON) -m pytest tests/engines $(PYTEST_ARGS)

test-vllm: all
	@scripts/setup vllm
	$(PYTHON) -m pytest tests/engines -m "not (sglang or litellm or slow)" $(PYTEST_ARGS)

test-packages: all
	@scripts/setup e2e packaging lintian
	$(PYTHON) -m pytest tests/packages $(PYTEST_ARGS)

lint:
	@scripts/setup build unit lint
	@$(call configure,build/lint)
	@clang-format --dry-run --Werror $(C_FILES)
	$(VENV)/ruff format --check
	$(VENV)/ruff check
	$(VENV)/python -m mypy
	shellcheck .ci/run scripts/setup scripts/fuzz scripts/pin-engine
	shellcheck scripts/make-deb scripts/uninstall deploy/debian/p*
	$(VENV)/python scripts/check_layers.py
	@echo "clang-tidy on $(words $(filter %.c,$(C_FILES))) files"
	@echo $(filter %.c,$(C_FILES)) | xargs -n 4 -P $(JOBS) clang-tidy -p build/lint --quiet \
		--extra-arg=-fno-caret-diagnostics

format:
	@scripts/setup lint
	@clang-format -i $(C_FILES)
	$(VENV)/ruff check --select I --fix
	$(VENV)/ruff format

fuzz:
	@scripts/setup build fuzz
	@CC=clang $(call configure,build/fuzz,-DKVSEAL_FUZZ=ON)
	$(call compile,build/fuzz,$(FUZZ_TARGETS:%=fuzz_%))
	JOBS=$(JOBS) FUZZ_SECONDS=$(FUZZ_SECONDS) scripts/fuzz $(FUZZ_TARGETS)

clean:
	rm -rf build
