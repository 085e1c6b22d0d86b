name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  schedule:
    - cron: "17 4 * * 1" # Weekly, since new releases of the dependencies come with no push.
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

env:
  OMP_NUM_THREADS: "1"
  OPENBLAS_NUM_THREADS: "1"
  VECLIB_MAXIMUM_THREADS: "1"
  MPLBACKEND: agg

jobs:
  script:
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Tests, lint and manual
            run: bash .ci/run
          - name: AddressSanitizer
            run: pip install ".[dev]" && bash .ci/checked
          - name: ThreadSanitizer
            run: pip install ".[dev]" && bash .ci/races
          - name: Install from a wheel
            run: bash .ci/install wheel
          - name: Install from a git URL
            run: bash .ci/install git
    steps:
      - uses: actions/checkout@v6
        with:
          fetch-depth: 0 # pip clones the checkout, which must not be shallow.
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ${{ matrix.run }}

  tests:
    name: ${{ matrix.name }}
    runs-on: ${{ matrix.runner || 'ubuntu-24.04' }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        include:
          - name: Oldest dependencies
            python: "3.10"
            options: --resolution lowest-direct
          - name: Newest dependencies
            python: "3.15"
          - name: Free-threaded
            python: "3.14t"
            without: polars # It has no free-threaded wheel.
          - name: aarch64
            python: "3.14"
            runner: ubuntu-24.04-arm
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - name: Install
        run: |
          pip install uv
          echo "${{ matrix.without }}" >excluded.txt
          uv pip install --python "$(command -v python)" --only-binary :all: --excludes excluded.txt \
            ${{ matrix.options }} --requirements pyproject.toml --extra test
          pip install --no-deps .
      - run: pytest -n 2

  msvc:
    name: MSVC, with scalar kernels
    runs-on: windows-2025
    timeout-minutes: 45
    env:
      CXX: cl # Or the build would take the runner's clang-cl, as the wheels do.
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - run: pip install . pytest
      - run: python .ci/main_job.py
      - run: pytest tests/core tests/coding

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v7
        with:
          name: sdist
          path: dist/*.tar.gz

  wheels:
    name: Wheels on ${{ matrix.runner }}
    if: github.ref_type == 'tag' || github.event_name == 'workflow_dispatch'
    needs: sdist
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 180
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    steps:
      - uses: actions/download-artifact@v8
        with:
          name: sdist
      - uses: actions/setup-python@v6
        with:
          python-version: "3.14"
      - name: Build from the sdist
        shell: bash
        run: |
          pip install "cibuildwheel~=4.4"
          cibuildwheel dictsel-*.tar.gz
      - uses: actions/upload-artifact@v7
        with:
          name: wheels-${{ matrix.runner }}
          path: wheelhouse/*.whl
