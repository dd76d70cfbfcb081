# What `machinewright run` needs for the Machines of namespace `machinewright`.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machinewright
  namespace: machinewright
---
# The namespaced rights. They hold only where a binding grants them: bind this role again in each
# further namespace that an operator watches.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-machines
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [get, list, watch, patch]
  - apiGroups: [machine.openshift.io]
    resources: [machinehealthchecks]
    verbs: [get, list, watch, patch]
  - apiGroups: [machine.openshift.io]
    resources: [machines/status, machinesets/status, machinehealthchecks/status]
    verbs: [patch]
  # Some clusters demand this of whoever sets blockOwnerDeletion on a set's Machines.
  - apiGroups: [machine.openshift.io]
    resources: [machinesets/finalizers]
    verbs: [update]
  # NodePools. Not needed with --controllers=-nodepool.
  - apiGroups: [machinewright.io]
    resources: [nodepools]
    verbs: [get, list, watch]
  - apiGroups: [machinewright.io]
    resources: [nodepools/status]
    verbs: [patch]
  - apiGroups: [machinewright.io]
    resources: [nodepools/finalizers]
    verbs: [update]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets]
    verbs: [create, delete]
  # Credentials and user data. With `get` alone they are polled.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
  # The copy that lets a Machine be deleted after its Secret. Not needed with --controllers=-credentials.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [machinewright-credentials-copy]
    verbs: [create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright
  namespace: machinewright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-machines
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-cluster
rules:
  # The installation's ID is the UID of one of these two.
  - apiGroups: [config.openshift.io]
    resources: [infrastructures]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch, delete]
  # Draining.
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  # Waiting for volumes. Without these two, the Node's status is used.
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
  # What NodePools plan by, and their Events on pods. Used only while a NodePool exists.
  - apiGroups: [""]
    resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
  # Kubelet certificates. Not needed with --controllers=-csr.
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests]
    verbs: [list, watch]
  - apiGroups: [certificates.k8s.io]
    resources: [certificatesigningrequests/approval]
    verbs: [patch]
  - apiGroups: [certificates.k8s.io]
    resources: [signers]
    resourceNames:
      - kubernetes.io/kube-apiserver-client-kubelet
      - kubernetes.io/kubelet-serving
    verbs: [approve]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machinewright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-cluster
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
---
# User data that joins a kubeadm cluster needs its endpoint and CA.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machinewright-cluster-info
  namespace: kube-public
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-info, kube-root-ca.crt]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: machinewright-cluster-info
  namespace: kube-public
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machinewright-cluster-info
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: machinewright
