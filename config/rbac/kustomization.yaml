apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The other three files here are optional, and applied by hand.
resources: [operator.yaml]
