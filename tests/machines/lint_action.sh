#!/usr/bin/env bash
# Checks action.yml, and the manual's workflows that use it. Needs actionlint and shellcheck on PATH.
set -euo pipefail
cd "$(dirname "$0")/../.."
shellcheck --version >/dev/null # without it, actionlint silently skips the scripts

project=$(mktemp -d)
trap 'rm -rf "$project"' EXIT
git init -q "$project"
workflows=$project/.github/workflows
mkdir -p "$workflows"
cp action.yml "$project"

# Through `uses: ./`, actionlint checks the action's metadata and the inputs that a workflow gives it.
for page in docs/ci.md docs/tutorial.md; do
  sed -n -E '/^on:/,/^(```|EOF)/p' "$page" | sed -E -e '/^(```|EOF)/d' -e 's,OWNER/.*,./,' \
    >"$workflows/$(basename "$page" .md).yml"
done

# It does not read a composite action's steps, so they are given to it as a workflow with the same inputs.
{
  printf 'on:\n  workflow_dispatch:\n'
  sed -n '/^inputs:/,/^$/s/^/    /p' action.yml
  printf 'jobs:\n  steps-of-the-action:\n    runs-on: ubuntu-latest\n    steps:\n'
  sed '1,/^  steps:/d' action.yml
} >"$workflows/steps.yml"

cd "$project"
actionlint
