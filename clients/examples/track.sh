#!/bin/sh
# Tracks JPEG or PNG files as the frames of one camera, with grpcurl and the server's reflection alone.
# Usage: track.sh HOST:PORT IMAGE...
# It prints the server's messages as JSON. Set MOTSERVE_TOKEN if the server has a token, CA_CERTIFICATE to use TLS
# and trust that PEM file, and FPS if the frames are not 30 a second.
set -eu
[ $# -ge 2 ] || { echo "usage: track.sh HOST:PORT IMAGE..." >&2 && exit 2; }
server=$1
shift
for image in "$@"; do
    [ -f "$image" ] && [ -r "$image" ] || { echo "cannot read $image" >&2 && exit 1; }
done

requests() {
    echo '{"open": {"name": "grpcurl", "omit_checkpoints": true}}'
    sequence=0
    for image in "$@"; do
        seconds=$(LC_ALL=C awk -v frame=$sequence -v fps="${FPS:-30}" 'BEGIN { printf "%.6f", frame / fps }')
        sequence=$((sequence + 1))
        printf '{"frame": {"sequence": %d, "capture_time_seconds": %s, "encoded_image": "' $sequence "$seconds"
        base64 < "$image" | tr -d '\n' # JSON carries bytes as Base64.
        echo '"}}'
    done
}

call() {
    if [ -n "${CA_CERTIFICATE:-}" ]; then
        set -- -cacert "$CA_CERTIFICATE"
    else
        set -- -plaintext
    fi
    if [ -n "${MOTSERVE_TOKEN:-}" ]; then
        # grpcurl expands the variable itself, which keeps the token out of the process list.
        set -- "$@" -expand-headers -H 'authorization: Bearer ${MOTSERVE_TOKEN}'
    fi
    grpcurl "$@" -d @ "$server" motserve.v1.TrackerService/Track
}

requests "$@" | call
