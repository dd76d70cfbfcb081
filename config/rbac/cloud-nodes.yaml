# Optional: needed only with --cloud-node-secret. That Secret must be in a namespace where the
# operator may read Secrets.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-cloud-nodes
rules:
  - apiGroups: [""]
    resources: [nodes/status]
    verbs: [patch]
  # Events about Nodes go to the namespace default.
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machinewright-cloud-nodes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-cloud-nodes
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
