name: Check
description: Runs .ci/run as root, and keeps the clusters' logs if it fails

inputs:
  name:
    description: What the logs are kept as
    required: true
  args:
    description: The arguments of .ci/run
    default: ""

runs:
  using: composite
  steps:
    - uses: ./.github/actions/rust
    - name: Run .ci/run
      shell: bash
      env:
        ARGS: ${{ inputs.args }}
      run: sudo --preserve-env env "PATH=$PATH" "HOME=$HOME" .ci/run $ARGS
    - name: Collect the logs
      if: failure()
      shell: bash
      run: sudo sh -c 'tar -czf logs.tar.gz target/clusters/*/*.log'
    - uses: actions/upload-artifact@v4
      if: failure()
      with:
        name: logs-${{ inputs.name }}
        path: logs.tar.gz
