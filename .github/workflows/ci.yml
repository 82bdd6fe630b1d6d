name: CI
on: [push, pull_request]

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 40
    env:
      QT_QPA_PLATFORM: offscreen
    steps:
      - run: git config --global core.symlinks true # mypy reads the package through links in .typing
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python start.py demo
      - run: bash .ci/run
        shell: bash
