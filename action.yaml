name: Berth
description: Finds placement mistakes in Kubernetes manifests, or previews what a change would do to a cluster's pods

inputs:
  command:
    description: lint, which annotates the pull request, or plan, which writes to the job's summary
    default: lint
  files:
    description: Files or folders to read, one on each line
    default: ""
  args:
    description: More arguments, separated by spaces, such as --deny-warnings or --snapshot cluster.json
    default: ""

runs:
  using: composite
  steps:
    - shell: bash
      env:
        REPOSITORY: ${{ github.action_repository }}
        COMMAND: ${{ inputs.command }}
        FILES: ${{ inputs.files }}
        ARGS: ${{ inputs.args }}
      run: '"$GITHUB_ACTION_PATH/packaging/action"'
