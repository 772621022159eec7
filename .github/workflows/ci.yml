name: CI

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - run: .ci/run

  action:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - id: build
        run: echo "archive=$(release/archive)" >>"$GITHUB_OUTPUT"
      - id: example
        uses: ./
        continue-on-error: true
        with:
          archive: ${{ steps.build.outputs.archive }}
          working-directory: examples/fees
      - name: Check that the example's failure was kept
        run: test -f "$TRACES/fees-fail.trace"
        env:
          TRACES: ${{ steps.example.outputs.traces }}
