# Optional: needed only if user data uses `.Token`. Kubernetes cannot narrow these rights to
# bootstrap tokens, so the operator could create or delete any Secret in kube-system. Reading stays forbidden.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machinewright-join-tokens
  namespace: kube-system
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright-join-tokens
  namespace: kube-system
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machinewright-join-tokens
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
