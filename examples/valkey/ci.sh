#!/usr/bin/env bash
# Installs the chart, upgrades it, drains the primary's node, and tests that no write was lost.
# It needs four nodes. docs/ci.md has the `covey run` command that gives it a cluster.
set -euo pipefail
cd "$(dirname "$0")"
: "${COVEY_DIR:?this drains a node, so run it under covey run}"

primary() { kubectl exec db-0 --container valkey -- valkey-cli -e "$@"; }
primary_node() { kubectl get pod db-0 --output 'jsonpath={.spec.nodeName}'; }
rolled_out() { kubectl rollout status statefulset/db --timeout 2m; }

values=(--set password=example --set test.expect.before-upgrade=one --set test.expect.before-drain=two)

helm install db ./chart "${values[@]}"
rolled_out
primary set before-upgrade one

helm upgrade db ./chart "${values[@]}" --set maxmemory=128mb
rolled_out
[[ $(primary config get maxmemory) == *134217728 ]]
primary set before-drain two

drained=$(primary_node)
# The budget refuses while a replica is reconnecting, and kubectl tries again.
kubectl drain "$drained" --delete-emptydir-data --timeout 2m
kubectl wait pod/db-0 --for create --timeout 2m
kubectl wait pod/db-0 --for condition=Ready --timeout 2m
[[ $(primary_node) != "$drained" ]]

helm test db --logs --timeout 2m
