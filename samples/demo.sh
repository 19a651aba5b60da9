#!/usr/bin/env bash
# Runs the ragged_all_reduce sample under Lockstep, prints the report and shows it in the viewer.
# usage: samples/demo.sh BUILD_FOLDER
set -euo pipefail
build=${1:?name the build folder}
lockstep="$build/bin/lockstep"
trace="$build/demo.db"

# Debian names each MPI's launcher after it.
for abi in openmpi mpich; do
    program="$build/samples/$abi/ragged_all_reduce/broken"
    launcher=$(command -v "mpirun.$abi" >/dev/null && echo "mpirun.$abi" || echo mpirun)
    [[ -x $program ]] && break
done
[[ -x $program ]] || { echo "demo: the samples are not built, because no MPI was found" >&2; exit 2; }

# Open MPI refuses to run as root, or with more ranks than cores, unless it is told to.
export OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
export OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe

command=("$lockstep" run --force -o "$trace" --hang-after 5 --on-hang kill -- "$launcher" -n 4 "$program")
echo "\$ ${command[*]}"
status=0
"${command[@]}" || status=$?
# The job is meant to fail; 125 is Lockstep's own failure.
((status != 125)) || exit 2

if [[ ! -x $build/bin/lockstep-viewer ]]; then
    "$lockstep" show "$trace"
elif [[ -n ${DISPLAY:-}${WAYLAND_DISPLAY:-} ]]; then
    "$lockstep" view "$trace"
else
    "$lockstep" view "$trace" --screenshot "$build/demo.png"
    echo "demo: there is no display, so the viewer's picture is in $build/demo.png"
fi
