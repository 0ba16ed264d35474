#!/bin/sh
# Makes whichever are missing of two tokens, Grafana's password and a self-signed certificate, in deploy/secrets.
# Usage: deploy/make-secrets.sh [NAME_OR_ADDRESS...], the names by which cameras will call this service.
set -eu
folder=$(dirname "$0")/secrets
mkdir -p "$folder"
# Each container runs as a user of its own and must read its files, so it is the folder that keeps others out.
chmod 700 "$folder"
cd "$folder"

for name in token page-token grafana-password; do
    [ -s "$name" ] || openssl rand -hex 24 > "$name"
done

if [ -e tls.crt ] || [ -e tls.key ]; then
    [ $# -eq 0 ] || echo "kept the certificate in $folder: delete tls.crt and tls.key to make one for new names" >&2
else
    names=DNS:localhost,DNS:proxy # The second is for the watcher in Compose.
    for name in 127.0.0.1 "$(uname -n)" "$@"; do
        case $name in
            *:*) names=$names,IP:$name ;;
            *[!0-9.]*) names=$names,DNS:$name ;;
            *) names=$names,IP:$name ;;
        esac
    done
    if ! said=$(openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 825 -subj /CN=motserve \
        -addext "subjectAltName=$names" -keyout tls.key -out tls.crt 2>&1); then
        rm -f tls.crt tls.key
        echo "cannot make a certificate for $names: $said" >&2
        exit 1
    fi
fi
chmod 644 token page-token grafana-password tls.crt tls.key
