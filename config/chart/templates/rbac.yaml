{{- /* config/rbac/operator.yaml says what each part is for. A test keeps the two in agreement. */ -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: machinewright
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-machines
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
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
  - apiGroups: [machine.openshift.io]
    resources: [machinesets/finalizers]
    verbs: [update]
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
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch]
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
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-machines
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-cluster
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
rules:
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
  - apiGroups: [""]
    resources: [pods]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [apps]
    resources: [daemonsets]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get]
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
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-cluster
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: machinewright-cluster-info
  namespace: kube-public
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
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
  labels:
    {{- include "machinewright.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: machinewright-cluster-info
subjects:
  - kind: ServiceAccount
    name: machinewright
    namespace: {{ .Release.Namespace | quote }}
