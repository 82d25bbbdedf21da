# `make sim` and `make test` each set up .venv by themselves. `make sim ARGS="--target 2"` passes options.
VENV ?= .venv
JAZZY_VENV ?= .venv-jazzy
UV ?= .uv/bin/uv

ifdef ROS_DISTRO
# A sourced ROS brings rclpy, built for the system's Python and NumPy.
PYTHON ?= /usr/bin/python3
ENVIRONMENT := $(ROS_DISTRO)-system
VENV_FLAGS := --system-site-packages
PINS = numpy==$(shell $(PYTHON) -c "import numpy; print(numpy.__version__)")
RUN_EXTRAS := [view]
DEV_EXTRAS := [train,hardware,view,dev]
else
# A version or a path. uv downloads that version if it is not installed.
PYTHON ?= $(shell cat .python-version)
ENVIRONMENT := kilted-wheels
PINS = -c requirements-dev.txt
RUN_EXTRAS := [ros,view]
DEV_EXTRAS := [ros,train,hardware,view,dev]
endif

# Compiled in advance, because compiling a module during a trial can exceed a timeout.
INSTALL = $(UV) pip install --quiet --compile-bytecode
# Runs the tests $(2) in the environment $(1). Exit status 5 means that ARGS selected none.
define run_tests
$(1)/bin/python -m pytest -m "not realtime" -n 2 --dist loadfile $(2) $(ARGS) || test $$? = 5
$(1)/bin/python -m pytest -m realtime $(2) $(ARGS) || test $$? = 5
endef
ROS_TESTS = $(shell grep -rlE 'tests\.graph|rclpy' tests --include='test_*.py')

.PHONY: sim test test-jazzy lint

sim: $(VENV)/.run
	$(VENV)/bin/separation sim $(ARGS)

test: $(VENV)/.dev
	$(call run_tests,$(VENV))

test-jazzy: $(JAZZY_VENV)/.dev
	$(call run_tests,$(JAZZY_VENV),$(ROS_TESTS))

lint: $(VENV)/.dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy
	$(VENV)/bin/lint-imports

# Outside the checkout, where pyenv does not ask for the version in .python-version.
.uv/bin/uv:
	cd / && python3 -m venv "$(CURDIR)/.uv"
	.uv/bin/python -m pip install --quiet -c requirements-dev.txt uv

# Two builds of ROS must never share an environment, so a change of build recreates it.
$(VENV)/.ros-$(ENVIRONMENT): .python-version | $(UV)
	$(UV) venv --quiet --seed --clear --python $(PYTHON) $(VENV_FLAGS) $(VENV)
	touch $@

$(VENV)/.run: pyproject.toml requirements-dev.txt $(VENV)/.ros-$(ENVIRONMENT) | $(UV)
	$(INSTALL) --python $(VENV) $(PINS) -e ".$(RUN_EXTRAS)"
	touch $@

$(VENV)/.dev: pyproject.toml requirements-dev.txt $(VENV)/.ros-$(ENVIRONMENT) | $(UV)
	$(INSTALL) --python $(VENV) $(PINS) -e ".$(DEV_EXTRAS)"
	touch $@ $(VENV)/.run

# The Python and NumPy of Ubuntu 24.04, which Jazzy is built for.
$(JAZZY_VENV)/.dev: pyproject.toml | $(UV)
	$(UV) venv --quiet --seed --clear --python 3.12 $(JAZZY_VENV)
	$(INSTALL) --python $(JAZZY_VENV) numpy==1.26.4 -e ".[ros-jazzy,train,hardware,view,dev]"
	touch $@
