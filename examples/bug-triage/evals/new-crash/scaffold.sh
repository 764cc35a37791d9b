#!/usr/bin/env bash
# Runs in the empty workspace before each run.
set -eu
mkdir logs
cat > logs/server.log <<'LOG'
02:14:07 GET /cart/total
02:14:07 ZeroDivisionError: division by zero (cart.py, line 41)
LOG
