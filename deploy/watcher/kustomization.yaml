# One site's watcher, beside the replicas of ../base or ../cpu. docs/deployment.md lists its secrets.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: motserve
labels:
  - pairs: {app.kubernetes.io/name: motserve-watcher}
    includeSelectors: true
images:
  - {name: motserve, newTag: 0.3.0-cpu}
resources:
  - stateful-set.yaml
  - network.yaml
configMapGenerator:
  - name: motserve-site
    files: [site.toml]
    options: {disableNameSuffixHash: true} # The pod reloads the file, and need not restart.
