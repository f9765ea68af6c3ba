PYTHON ?= python3
BIN := .venv/bin
# liboqs is built with PyPI's cmake and libclang. One profile serves all, so it is built once.
BUILD_ENV := $(BIN)/python tools/build_env.py
CARGO := $(BUILD_ENV) cargo
WORKSPACE_FLAGS := --release --locked --workspace
FUZZ := tls/engine/fuzz
FUZZ_SECONDS ?= 600
# A copy of BoringSSL's crypto/x509/test/mtc.
MTC_CORPUS ?= ../shared/data/mtc
SEPARATE_TESTS := tests/netem tests/cgroup tests/interop tests/external tests/docs tests/install tests/trace/test_capture.py

.PHONY: build demo paper test test-netem test-cgroup test-interop test-docs test-install test-timing test-aarch64 \
	test-mtc-corpus fuzz lint peers calibrate bench

.venv/requirements: requirements.lock
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --requirement requirements.lock
	touch $@

.venv/project: .venv/requirements pyproject.toml setup.py Cargo.lock \
		$(shell find crypto tls client server netns lab/runner -name target -prune -o -type f -print)
	@echo "Building pqlab. The first time takes a few minutes."
	$(BIN)/pip install --quiet --no-build-isolation --no-deps --editable .
	touch $@

build: .venv/project

demo: build
	rm -rf results/demo
	$(BIN)/pqlab run experiments/demo.toml --out results/demo

paper: build
	$(BIN)/pqlab paper

test: build
	$(CARGO) test $(WORKSPACE_FLAGS)
	$(BIN)/pytest $(addprefix --ignore=,$(SEPARATE_TESTS))

test-netem: build
	$(BIN)/pytest tests/netem

test-cgroup: build
	$(BIN)/pytest tests/cgroup

test-interop: build peers
	$(BUILD_ENV) $(BIN)/pytest tests/interop tests/external tests/trace/test_capture.py

test-docs: build peers
	$(CARGO) build $(WORKSPACE_FLAGS)
	$(BIN)/pytest tests/docs

test-install: build
	$(BIN)/pytest tests/install

test-timing: .venv/requirements
	$(CARGO) run --release --locked --package pqlab-crypto --example timing

test-aarch64: .venv/requirements
	$(BUILD_ENV) tools/test-aarch64.sh

test-mtc-corpus: .venv/requirements
	$(CARGO) build $(WORKSPACE_FLAGS) --example mtc_corpus
	target/release/examples/mtc_corpus $(MTC_CORPUS)

fuzz: .venv/requirements
	$(BUILD_ENV) $(FUZZ)/run.sh $(FUZZ_SECONDS)

lint: .venv/requirements
	cargo fmt --all --check
	$(CARGO) clippy $(WORKSPACE_FLAGS) --all-targets -- -D warnings
	@# The fuzz targets are outside the workspace, since libFuzzer needs a C++ compiler.
	cp Cargo.lock $(FUZZ)
	cargo fmt --manifest-path $(FUZZ)/Cargo.toml --check
	$(CARGO) clippy --manifest-path $(FUZZ)/Cargo.toml --release --target-dir target -- -D warnings
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/shellcheck .ci/run tools/guest/init tools/guest/prepare tools/guest/run $$(git ls-files '*.sh')

peers:
	tools/install-peers.sh

calibrate: build
	$(BIN)/python -m bench.calibrate

bench: build peers
	$(CARGO) build $(WORKSPACE_FLAGS)
	$(BIN)/python -m bench.features
