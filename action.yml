name: Evaluate a Claude Code plugin
description: Checks an eval suite, runs it, and fails a pull request that makes the plugin worse.

inputs:
  path:
    description: The eval directory, from the root of the repository.
    default: evals
  api-key:
    description: An Anthropic API key. Only the two steps that start pytest get it.
  model:
    description: The agent's model. Give a full name, so that a new release is not taken for a change in the plugin.
  judge-model:
    description: The judge's model. Give a full name here too.
  max-cost-usd:
    description: Start no more runs once this much is spent.
    default: "20"
  args:
    description: More arguments for pytest, quoted as in a shell. They come after the action's own.
  packages:
    description: More arguments for `pip install`, separated by white space. Pin claude-agent-sdk here.
  python-version:
    description: The Python that runs pytest. It stays on PATH for the job's later steps.
    default: "3.12"
  sandbox:
    description: Install bubblewrap and socat, and lift AppArmor's restriction on them, for suites that grant Bash.
    default: "true"
  name:
    description: The name of the artifact and the cache. Each use of the action in a workflow needs its own.
    default: eval-report

outputs:
  exit-code:
    description: pytest's exit code. 1 means that the plugin or the suite is at fault, 2 that runs are missing.
    value: ${{ steps.run.outputs.exit-code || steps.check.outputs.exit-code }}
  folder:
    description: The folder that holds report.html and result.json.
    value: ${{ runner.temp }}/plugin-eval/${{ inputs.name }}

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: ${{ inputs.python-version }}

    - name: Install
      shell: bash
      env:
        PACKAGES: ${{ inputs.packages }}
      run: |
        read -r -a packages <<< "${PACKAGES//$'\n'/ }"
        pip install -q "${GITHUB_ACTION_PATH}[claude]" "${packages[@]}"

    - name: Prepare the sandbox
      if: inputs.sandbox == 'true' && runner.os == 'Linux'
      shell: bash
      run: |
        sudo apt-get update -qq
        sudo apt-get install -y -qq bubblewrap socat strace
        # Before Ubuntu 24.04 there is no such setting, which -e allows.
        sudo sysctl -e -w kernel.apparmor_restrict_unprivileged_userns=0
        # Ubuntu 26.04 also confines bubblewrap with a profile of its own.
        if sudo grep -qs '^bwrap ' /sys/kernel/security/apparmor/profiles; then
          sudo apparmor_parser -R /etc/apparmor.d/bwrap-userns-restrict
        fi

    - name: Restore earlier runs
      id: restore
      uses: actions/cache/restore@v4
      with:
        path: ${{ inputs.path }}/results
        key: plugin-eval/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          plugin-eval/${{ inputs.name }}/${{ github.run_id }}-
          plugin-eval/${{ inputs.name }}/

    - name: Check the suite
      id: check
      shell: bash
      env:
        ANTHROPIC_API_KEY: ${{ inputs.api-key || env.ANTHROPIC_API_KEY }} # for the plan only; nothing is spent
        INPUT_PATH: ${{ inputs.path }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_JUDGE_MODEL: ${{ inputs.judge-model }}
        INPUT_MAX_COST_USD: ${{ inputs.max-cost-usd }}
        INPUT_ARGS: ${{ inputs.args }}
        RESTORED_KEY: ${{ steps.restore.outputs.cache-matched-key }}
      run: |
        python "$GITHUB_ACTION_PATH/action/start_pytest.py" --collect-only -q

    - name: Run the suite
      id: run
      shell: bash
      env:
        ANTHROPIC_API_KEY: ${{ inputs.api-key || env.ANTHROPIC_API_KEY }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_JUDGE_MODEL: ${{ inputs.judge-model }}
        INPUT_MAX_COST_USD: ${{ inputs.max-cost-usd }}
        INPUT_ARGS: ${{ inputs.args }}
        RESTORED_KEY: ${{ steps.restore.outputs.cache-matched-key }}
        FOLDER: ${{ runner.temp }}/plugin-eval/${{ inputs.name }}
      run: |
        exec python "$GITHUB_ACTION_PATH/action/start_pytest.py" -n 6 \
          --eval-summary="$GITHUB_STEP_SUMMARY" --eval-report="$FOLDER/report.html" --eval-json="$FOLDER/result.json"

    - name: Prune to the five newest results
      if: always()
      shell: bash
      env:
        RESULTS: ${{ inputs.path }}/results
      run: |
        mkdir -p -- "$RESULTS"
        cd -- "$RESULTS"
        find . -mindepth 1 -maxdepth 1 -type d -name '2*' | sort -r | tail -n +6 | while IFS= read -r folder; do
          rm -rf "$folder"
        done

    - name: Save the runs
      # A later attempt resumes what is under this key, so there must be none until the suite has started.
      if: always() && steps.check.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ inputs.path }}/results
        key: plugin-eval/${{ inputs.name }}/${{ github.run_id }}-${{ github.run_attempt }}

    - name: Keep the report
      if: always()
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/plugin-eval/${{ inputs.name }}
