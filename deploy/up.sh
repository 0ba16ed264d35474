#!/bin/sh
# From a clone to a running, monitored service on this machine.
set -eu
case ${1:-} in
    gpu | cpu) profile=$1 && shift ;;
    *) echo "usage: deploy/up.sh gpu|cpu [NAME_OR_ADDRESS...], the names by which cameras will call" >&2 && exit 2 ;;
esac
cd "$(dirname "$0")/.."
deploy/make-secrets.sh "$@"
set -- --profile "$profile"
if [ -e deploy/site/site.toml ]; then
    set -- "$@" --profile watch
    export WATCHER_USER="${WATCHER_USER:-$(id -u):$(id -g)}"
fi
docker compose "$@" up --detach --wait
cat <<'END'
The replicas are ready. To try them:
  export MOTSERVE_TOKEN=$(head -n 1 deploy/secrets/token)
  motserve demo --server localhost:50051 --ca-certificate deploy/secrets/tls.crt
Grafana is at http://localhost:3000, for admin with the password in deploy/secrets/grafana-password.
END
[ ! -e deploy/site/site.toml ] ||
    echo "The live page is at http://localhost:9465, for any user with the password in deploy/secrets/page-token."
