name: reprise
description: Run a Rust package's tests recorded, and explain each failure in the job summary and on the lines at fault
branding:
  icon: rewind
  color: orange

inputs:
  command:
    description: "`test` runs the tests once, and hunts each failure for its cause. `sweep` hunts every test."
    default: test
  arguments:
    description: Arguments for `cargo test`, with spaces or newlines between them. Quotes have no meaning.
    default: ""
  time:
    description: Seconds to spend on hunting. By default that is 120 for `test`, and 300 for `sweep`.
    default: ""
  working-directory:
    description: The folder of the package or workspace
    default: .
  archive:
    description: The path or URL of a release archive. By default it is the release of this action's version.
    default: ""
  artifact:
    description: The name under which the traces are uploaded. If it is empty, they are not.
    default: reprise-traces
  retention-days:
    description: How long to keep those
    default: "7"

outputs:
  traces:
    description: The folder that holds the traces
    value: ${{ steps.run.outputs.traces }}

# Inputs reach the scripts as variables, and never as a part of a command line.
runs:
  using: composite
  steps:
    - name: Install reprise
      shell: bash
      run: '"$GITHUB_ACTION_PATH/action/install"'
      env:
        INPUT_ARCHIVE: ${{ inputs.archive }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
    - name: Run the tests
      id: run
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      run: '"$GITHUB_ACTION_PATH/action/run"'
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGUMENTS: ${{ inputs.arguments }}
        INPUT_TIME: ${{ inputs.time }}
    - name: Upload the traces
      if: always() && inputs.artifact != '' && steps.run.outputs.traces != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.run.outputs.traces }}/*.trace
        if-no-files-found: ignore
        retention-days: ${{ inputs.retention-days }}
