#!/bin/bash
# Submits one SLURM job for each participant, and a group job that waits for them all:
#
#   containers/slurm-array.sh IMAGE.sif BIDS_DIR OUTPUT_DIR [options for the app]
#
# Set FS_LICENSE if recon-all must run. Other files that the options name must be bound with APPTAINER_BIND.
# The resources suit FreeSurfer 7; change them with CPUS, MEMORY and TIME, and the rest with sbatch's own variables
# (SBATCH_ACCOUNT, SBATCH_PARTITION). Submit it again after a failure: finished work is not repeated.
set -euo pipefail
[ $# -ge 3 ] || { echo "usage: $0 IMAGE.sif BIDS_DIR OUTPUT_DIR [options]" >&2; exit 64; }
mkdir -p "$3/logs"
image=$(realpath "$1") bids=$(realpath "$2") out=$(realpath "$3")
shift 3

container=(apptainer run ${APPTAINER_OPTIONS:-} --containall --cleanenv -B "$bids:/data:ro" -B "$out:/out")
[ -z "${FS_LICENSE:-}" ] || container+=(-B "$(realpath "$FS_LICENSE"):/license.txt:ro" --env FS_LICENSE=/license.txt)
container+=("$image" /data /out)
resources=(--parsable --cpus-per-task "${CPUS:-2}" --mem "${MEMORY:-10G}" --time "${TIME:-23:00:00}")

# The list is fixed now, so that adding a participant later cannot shift the array.
labels=$(mktemp "$out/logs/participants.XXXXXX")
(cd "$bids" && ls -d sub-*/) | tr -d / > "$labels"

# An array's highest index is one less than MaxArraySize, which is 1001 by default. More people need several arrays.
limit=$(scontrol show config 2> /dev/null | sed -n 's/^MaxArraySize *= *//p') || true
per_array=$((${limit:-1001} - 1))
[ $per_array -ge 1 ] || { echo "This cluster allows no job arrays (MaxArraySize is $limit)." >&2; exit 1; }
n_people=$(wc -l < "$labels")
arrays=
for ((before = 0; before < n_people; before += per_array)); do
    size=$((n_people - before < per_array ? n_people - before : per_array))
    array=$(sbatch "${resources[@]}" --job-name bids-asd-participant --array "1-$size" \
        --output "$out/logs/participant-%A_%a.log" /dev/stdin "$labels" $before "${container[@]}" participant "$@" <<'JOB'
#!/bin/bash
label=$(sed -n "$(($2 + SLURM_ARRAY_TASK_ID))p" "$1")
exec "${@:3}" --n-cpus "$SLURM_CPUS_PER_TASK" --participant-label "$label"
JOB
    )
    arrays+=:${array%%;*}
    echo "Submitted the array ${array%%;*}, of $size people."
done
# afterany: someone whose job failed is left out with the reason, and does not hold up the rest.
group=$(sbatch "${resources[@]}" --job-name bids-asd-group --dependency "afterany$arrays" \
    --output "$out/logs/group-%j.log" /dev/stdin "${container[@]}" group "$@" <<'JOB'
#!/bin/bash
exec "$@" --n-cpus "$SLURM_CPUS_PER_TASK"
JOB
)
echo "Submitted the group job $group. The logs go to $out/logs."
