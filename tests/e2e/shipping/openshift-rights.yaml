# What OpenShift grants its provider, as far as a provider could use it.
apiVersion: v1
kind: ServiceAccount
metadata: { name: provider, namespace: home }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: { name: provider, namespace: home }
rules:
  - { apiGroups: [machine.openshift.io], resources: ["*"], verbs: ["*"] }
  - apiGroups: ["", coordination.k8s.io]
    resources: [secrets, configmaps, leases]
    verbs: [get, list, watch, create, update, patch, delete]
  - { apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: { name: provider, namespace: home }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: provider }
subjects: [{ kind: ServiceAccount, name: provider, namespace: home }]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: { name: provider }
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, create, update, patch, delete] }
  - { apiGroups: [""], resources: [pods], verbs: [get, list, watch, delete] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [apps], resources: [daemonsets], verbs: [get, list, watch] }
  - { apiGroups: [config.openshift.io], resources: [infrastructures], verbs: [get, list, watch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: { name: provider }
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: provider }
subjects: [{ kind: ServiceAccount, name: provider, namespace: home }]
