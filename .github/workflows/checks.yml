name: Checks

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container: debian:12
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        script: [test, sanitize, check-platforms, lint]
    steps:
      - uses: actions/checkout@v4
      - run: scripts/${{ matrix.script }}

  native:
    runs-on: ${{ matrix.system }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        system: [windows-latest, macos-latest]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/checkout@v4
        with:
          repository: mapbox/protozero
          ref: v1.7.1
          path: .cache/protozero
      - run: scripts/check-platforms native
        shell: bash
        env:
          PROTOZERO_INCLUDE_DIR: ${{ github.workspace }}/.cache/protozero/include
