#!/bin/sh
# Fail if a command has become over 5% dearer, by a difference that the runs resolve.
#
#   ./energy-gate.sh 'old/tool input' 'new/tool input' --meter rapl
#
# Measure both in one job, on one machine. Most CI machines have no meter: the joules are then
# simulated, and the gate is one on CPU time. Further arguments go to `energybench exec`.
# runs/before and runs/after must not exist yet. `compare` warns that the two commands differ,
# which is meant here. docs/reports.md has a steadier gate for a shared machine.
set -eu
before=${1:?give the old command, then the new one} after=${2:?give the new command too}
shift 2

# One window for both, since runs compare only at equal windows.
energybench exec --name tool "$before" --window 0.5 --out runs/before "$@"
energybench exec --name tool "$after" --window 0.5 --out runs/after "$@"
energybench compare runs/before runs/after --case tool --fail-above 5%
