# The front door to the CMake build. docs/building.md describes each target and variable.

PRESET ?= release
JOBS ?= $(shell nproc 2>/dev/null || getconf _NPROCESSORS_ONLN)
PYTHON ?= python3
MODEL ?= HuggingFaceTB/SmolLM2-360M-Instruct
QUANT ?= Q8_0
PLATFORMS ?= manylinux arm64 windows
KOTLIN_PRESETS ?= release

BUILD := build/$(PRESET)
VENV := build/venv
PAGE_TOOLS := build/page-tools
TORCH_VERSION := 2.13.0
TORCH := build/torch-$(TORCH_VERSION)
LODGER_TORCH_PYTHON ?= $(TORCH)/bin/python
PIP_INSTALL = -m pip install --quiet --disable-pip-version-check --no-compile
NATIVE_SOURCES = find apps bench bindings/kotlin/jni examples include src tests -name '*.h' -o -name '*.hpp' -o -name '*.c' -o -name '*.cpp'

# The prompt reaches the shell as a variable, and make never expands it, so it may hold any character.
unexport PROMPT
MAKEOVERRIDES :=
export LODGER_PROMPT := $(value PROMPT)

# Packages are installed without byte code, so Python must keep what it compiles, or it does so at every start.
unexport PYTHONDONTWRITEBYTECODE

# CMake reads this only when it first configures a folder.
ifneq ($(shell command -v ninja),)
export CMAKE_GENERATOR ?= Ninja
endif

# Runs of make that need the same build folder take turns with it.
ifneq ($(shell command -v flock),)
in_turn = flock --close build/$(1).lock
endif

# $(call compile,PRESET,TARGET,CMAKE OPTIONS). Standard output is kept for results.
configure = mkdir -p build && $(in_turn) cmake --preset $(1) $(2) $(CMAKE_FLAGS) >&2
compile = $(call configure,$(1),$(3)) && \
  MAKEFLAGS=-s $(in_turn) cmake --build --preset $(1) --parallel $(JOBS) --target $(2) >&2

.PHONY: build run test test-all test-slow test-sanitizers test-tools lint format bench clean
.PHONY: kotlin kotlin-native aar apk test-kotlin lint-kotlin
.NOTPARALLEL:
.DELETE_ON_ERROR:

build: $(if $(filter manylinux arm64,$(PRESET)),$(VENV)/cross.installed)
	@$(call compile,$(PRESET),lodger_cli)

run: build
	@if [ -z "$$LODGER_PROMPT" ] && [ -t 0 ]; then \
	  exec $(BUILD)/bin/lodger run "$(MODEL)" $(if $(QUANT),--quant $(QUANT)); \
	else \
	  exec $(BUILD)/bin/lodger run "$(MODEL)" $(if $(QUANT),--quant $(QUANT)) -- \
	    "$${LODGER_PROMPT:-Why is the sky blue? Answer in two sentences.}" </dev/null; \
	fi

test: $(VENV)/test.installed
	@$(call compile,release,all,-DLODGER_BUILD_TESTS=ON)
	ctest --preset release --parallel $(JOBS)
	LODGER_BUILD=build/release $(VENV)/bin/python -m pytest -m "not slow"

test-all: test test-sanitizers test-slow test-page test-kotlin test-windows test-arm test-wheels test-gpu

test-sanitizers: $(VENV)/test.installed
	@$(call compile,release,lodger_cli)
	@$(call compile,asan,lodger_tests)
	ctest --preset asan --parallel $(JOBS)
	$(VENV)/bin/python -m tests.fuzz.seeds build/release/bin/lodger build/asan/seeds
	build/asan/bin/test_fuzz build/asan/seeds >/dev/null
	LODGER_CPU=portable ctest --preset asan --tests-regex capi
	@$(call compile,tsan,lodger_threaded_tests)
	ctest --preset tsan --parallel $(JOBS)

test-slow: $(VENV)/test.installed $(filter $(TORCH)/%,$(LODGER_TORCH_PYTHON))
	@$(call compile,release,all,-DLODGER_BUILD_TESTS=ON)
	LODGER_BUILD=build/release LODGER_TORCH_PYTHON="$(LODGER_TORCH_PYTHON)" $(VENV)/bin/python -m pytest -m slow

FUZZ_CXX ?= $(firstword $(shell for name in clang++ clang++-22 clang++-19 clang++-16; do command -v $$name || :; done))
.PHONY: fuzz
fuzz: $(VENV)/test.installed
	@find "$$("$(FUZZ_CXX)" -print-resource-dir 2>/dev/null || echo none)/lib/" -name 'libclang_rt.fuzzer*' 2>/dev/null | grep -q . || { \
	  echo "make fuzz needs Clang with libFuzzer, such as Debian's clang-19 and libclang-rt-19-dev." \
	    "Install them, or name such a compiler in FUZZ_CXX." >&2; exit 1; }
	@$(call compile,release,lodger_cli)
	@$(call compile,fuzz,lodger_fuzzer,-DCMAKE_CXX_COMPILER=$(FUZZ_CXX))
	@$(VENV)/bin/python -m tests.fuzz.campaign build/fuzz build/release/bin/lodger --jobs $(JOBS) \
	  $(if $(FUZZ_SECONDS),--seconds $(FUZZ_SECONDS)) $(if $(FUZZ_TARGETS),--targets $(FUZZ_TARGETS))

.PHONY: test-page
test-page: $(VENV)/page.installed $(PAGE_TOOLS)/installed
	@$(call compile,release,lodger_cli)
	$(PAGE_TOOLS)/node_modules/.bin/tsc --project tests/page
	$(PAGE_TOOLS)/node_modules/.bin/prettier --print-width 120 --check apps/server/page/*.js tests/page/*.js
	LODGER_BUILD=build/release $(VENV)/bin/python -m pytest tests/page

.PHONY: test-arm
test-arm: $(VENV)/test.installed $(VENV)/cross.installed
	@$(call compile,release,lodger_cli)
	@$(call compile,arm64,lodger_arm_tests,-DLODGER_BUILD_TESTS=ON)
	LODGER_BUILD=build/release $(VENV)/bin/python -m pytest tests/arm

# Each part keeps about one core busy, so several run at once, the longest first.
GPU_PARTS := "tests/gpu -k 'device_suite and not cuda'" "tests/gpu -k 'not device_suite and not cuda'" \
  "tests/gpu -k cuda" tests/vulkan tests/cuda
.PHONY: test-gpu gpu-kit gpu-check
test-gpu: $(VENV)/test.installed
	@$(call compile,release,lodger_cli test_gpu test_vulkan,-DLODGER_BUILD_TESTS=ON)
	@$(call compile,asan,lodger_library test_gpu)
	printf '%s\n' $(GPU_PARTS) | LODGER_BUILD=build/release xargs -L 1 -P $(JOBS) $(VENV)/bin/python -m pytest -q

gpu-kit:
	@$(call compile,release,lodger_cli test_gpu,-DLODGER_BUILD_TESTS=ON)
	@$(PYTHON) -m tools.gpu_kit build/release dist/gpu-check

gpu-check: gpu-kit
	@$(PYTHON) dist/gpu-check $(OPTIONS)

lint: $(VENV)/lint.installed lint-kotlin
	$(NATIVE_SOURCES) | xargs $(VENV)/bin/clang-format --dry-run --Werror
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/ruff check
	$(VENV)/bin/mypy
	@$(call configure,release,-DLODGER_BUILD_TESTS=ON -DLODGER_BUILD_JNI=ON)
	$(NATIVE_SOURCES) | grep '\.cpp$$' | xargs $(VENV)/bin/python -m tools.tidy build/release

format: $(VENV)/lint.installed
	$(NATIVE_SOURCES) | xargs $(VENV)/bin/clang-format -i
	$(VENV)/bin/ruff format
	$(GRADLE_JVM) :ktlintFormat

# The Linux command is the oracle.
.PHONY: test-windows
test-windows: $(VENV)/test.installed
	@$(call compile,release,lodger_cli)
	@$(call compile,windows,lodger_cli windows_host)
	@$(MAKE) --no-print-directory wheels PLATFORMS=windows
	LODGER_BUILD=build/release $(VENV)/bin/python -m pytest tests/windows

.PHONY: wheels test-wheels
wheels: $(VENV)/wheels.installed $(if $(filter manylinux arm64,$(PLATFORMS)),$(VENV)/cross.installed)
	@$(foreach preset,$(PLATFORMS),$(call compile,$(preset),lodger_wheel,-DLODGER_REQUIRE_GPU=ON) &&) $(VENV)/bin/python -m tools.package $(PLATFORMS)

test-wheels: wheels $(VENV)/test.installed
	@$(call compile,release,lodger_cli)
	LODGER_BUILD=build/release LODGER_PLATFORMS="$(PLATFORMS)" $(VENV)/bin/python -m pytest tests/wheels

bench: build
	@$(call compile,$(PRESET),grammar_probe,-DLODGER_BUILD_TESTS=ON)
	@$(PYTHON) -m bench --lodger $(BUILD)/bin/lodger $(if $(PEER),--peer "$(PEER)") $(if $(WORK),--work "$(WORK)") \
	  $(if $(ROWS),--rows "$(ROWS)") $(if $(ROUNDS),--rounds $(ROUNDS)) $(if $(RESULTS),--results "$(RESULTS)")

# GRADLE_FLAGS= keeps a daemon, which makes later builds quicker.
GRADLE_FLAGS ?= --no-daemon
GRADLE_ANDROID = bindings/kotlin/run-gradle --quiet $(GRADLE_FLAGS)
GRADLE_JVM = $(GRADLE_ANDROID) -Plodger.android=false "-Plodger.presets=$(KOTLIN_PRESETS)"

kotlin-native: $(if $(filter manylinux arm64,$(KOTLIN_PRESETS)),$(VENV)/cross.installed)
	@for preset in $(KOTLIN_PRESETS); do $(call compile,$$preset,lodger_library lodger_jni,-DLODGER_BUILD_JNI=ON) || exit; done

kotlin: kotlin-native
	$(GRADLE_JVM) :core:dist

test-kotlin: kotlin-native $(VENV)/test.installed
	@$(call compile,release,lodger_cli)
	@$(VENV)/bin/python -m tests.docs.kotlin_sources
	$(GRADLE_JVM) :core:dist prepareTests
	LODGER_BUILD=build/release $(VENV)/bin/python -m pytest tests/kotlin

lint-kotlin:
	$(GRADLE_JVM) :ktlint

aar:
	$(GRADLE_ANDROID) -Plodger.android=true :android:dist

apk:
	$(GRADLE_ANDROID) -Plodger.android=true :sample:dist

clean:
	rm -rf build

# Each suite installs what it lacks. This comes first where they are to run side by side.
ENVIRONMENT_PARTS := $(foreach part,test lint page cross wheels,$(VENV)/$(part).installed)
test-tools: $(ENVIRONMENT_PARTS) $(PAGE_TOOLS)/installed $(filter $(TORCH)/%,$(LODGER_TORCH_PYTHON))

$(VENV)/test.installed: tests/requirements.txt
$(VENV)/lint.installed: tools/requirements-lint.txt $(VENV)/test.installed
$(VENV)/page.installed: tests/page/requirements.txt $(VENV)/test.installed
$(VENV)/cross.installed: tools/requirements-cross.txt
$(VENV)/wheels.installed: tools/requirements-wheels.txt
$(ENVIRONMENT_PARTS): | $(VENV)/bin/pip
	$(VENV)/bin/python $(PIP_INSTALL) -r $(filter %.txt,$^)
	@touch $@

$(VENV)/bin/pip:
	$(PYTHON) -m venv $(VENV)

$(PAGE_TOOLS)/installed: tests/page/package.json
	mkdir -p $(@D) && cp $< $(@D)
	npm install --prefix $(@D) --ignore-scripts --no-audit --no-fund --no-update-notifier --loglevel=error
	@touch $@

# For llama.cpp's converter. PyPI's PyTorch cannot be had without 5 GB of CUDA.
$(TORCH)/bin/python:
	rm -rf $(TORCH)
	micromamba create --yes --no-pyc --prefix "$(CURDIR)/$(TORCH)" --override-channels --channel conda-forge \
	  python=3.11 pip "pytorch=$(TORCH_VERSION)=cpu_generic*" >/dev/null
	$@ $(PIP_INSTALL) --constraint tests/requirements.txt gguf sentencepiece transformers \
	  $(shell grep ^protobuf bench/requirements.txt)
