apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# In this order `kubectl delete -k` meets the guard while it still stands.
resources: [namespace.yaml, ../crd, ../operator, guard.yaml]
sortOptions: { order: fifo }
# Flux and Argo CD would prune the guard, and then succeed with what it guards.
patches:
  - target: { kind: "Namespace|CustomResourceDefinition" }
    path: keep.yaml
  - target: { name: machinewright-guard }
    path: keep.yaml
