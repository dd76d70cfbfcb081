# Optional: needed only by health checks with a `remediationTemplate`. Remediation operators ship
# ClusterRoles with this label; the rights are get on templates, and list, create and delete on requests.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-remediation
aggregationRule:
  clusterRoleSelectors:
    - matchLabels:
        rbac.ext-remediation/aggregate-to-ext-remediation: "true"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright-remediation
  namespace: machinewright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-remediation
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
