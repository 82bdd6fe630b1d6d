name: CI
on: [push, pull_request]

permissions:
  contents: read

jobs:
  check:
    strategy:
      fail-fast: false
      matrix:
        system: [ubuntu-latest, windows-latest]
    runs-on: ${{ matrix.system }}
    timeout-minutes: 60
    env:
      QT_QPA_PLATFORM: offscreen # or the demo would open its window, and wait
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python start.py demo
      - run: python start.py test
      - run: bash .ci/lint
        if: runner.os == 'Linux'
