#!/bin/sh
# Writes prometheus-rule.yaml: rules.yml in the wrapping that Kubernetes needs, which kustomize cannot add.
set -eu
cd "$(dirname "$0")"
cat > prometheus-rule.yaml <<END
# Generated from rules.yml by wrap-rules.sh. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: motserve
spec:
$(sed -e '/^ *#/d' -e '/^$/d' -e 's/^/  /' rules.yml)
END
