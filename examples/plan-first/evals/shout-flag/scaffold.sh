#!/usr/bin/env bash
# Runs in the empty workspace before each run.
set -eu
echo 'print("hello")' > greet.py
git init -q -b main
git add greet.py
git commit -q -m "Greet"
