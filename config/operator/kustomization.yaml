apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# Everything that can be removed without harm: neither the CRDs nor the namespace.
resources: [../rbac, ../policy, deployment.yaml]
