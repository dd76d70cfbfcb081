# A patch. The kustomization says which objects it is for.
kind: Any
metadata:
  name: any
  annotations:
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
    kustomize.toolkit.fluxcd.io/prune: disabled
