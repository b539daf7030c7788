name: CI

on:
  push:
    branches: [main]
  pull_request:
  schedule:
    - cron: "17 3 * * *"

permissions:
  contents: read

jobs:
  ci:
    name: ${{ matrix.stage }}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        stage: [checks, tests, "3.14", lowest, midyear]
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.stage == '3.14' && '3.14' || '3.11' }}
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Allow user namespaces, which the full sandbox needs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install the programs that some tests drive
        run: sudo apt-get update -qq && sudo apt-get install -y -qq bubblewrap git-lfs openssh-server
      - run: .ci/run ${{ matrix.stage == 'tests' && github.event_name == 'schedule' && 'all' || matrix.stage }}
      - name: Imitate a container, which takes root
        if: matrix.stage == 'tests'
        run: sudo .venv/bin/python -B -m pytest -q -m "" -p no:cacheprovider tests/sandbox/test_containers.py

  macos:
    runs-on: macos-15
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"
      - run: python -m venv .venv && .venv/bin/pip install . pytest pytest-asyncio pytest-timeout hypothesis
      - name: The self-test must pass, or doctor fails
        run: .venv/bin/toolkeep doctor --preset developer
      - run: .venv/bin/pytest -rs tests/sandbox/test_seatbelt.py
