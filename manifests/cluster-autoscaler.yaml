# The cluster autoscaler, for the MachineSets of namespace `machinewright`. See docs/autoscaling.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cluster-autoscaler
  namespace: machinewright
---
# What it reads to simulate the scheduler, and what it needs to empty a Node.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: machinewright-autoscaler
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines, machinesets]
    verbs: &read [get, list, watch]
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
    verbs: *read
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: *read
  - apiGroups: [batch]
    resources: [jobs]
    verbs: *read
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: *read
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, resourceclaims, resourceslices]
    verbs: *read
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: *read
  - apiGroups: [""]
    resources: [nodes]
    verbs: [update]
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: machinewright-autoscaler
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: machinewright-autoscaler
subjects:
  - kind: ServiceAccount
    name: cluster-autoscaler
    namespace: machinewright
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cluster-autoscaler
  namespace: machinewright
rules:
  # It marks the Machine that is to go, and changes `replicas`.
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [update]
  - apiGroups: [machine.openshift.io]
    resources: [machinesets/scale]
    verbs: [get, patch, update]
  # Its status report and its lease.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create, list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status]
    verbs: [get, update, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cluster-autoscaler]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cluster-autoscaler
  namespace: machinewright
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cluster-autoscaler
subjects:
  - kind: ServiceAccount
    name: cluster-autoscaler
    namespace: machinewright
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cluster-autoscaler
  namespace: machinewright
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: cluster-autoscaler
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cluster-autoscaler
    spec:
      serviceAccountName: cluster-autoscaler
      priorityClassName: system-cluster-critical
      # It has to run while every pool is empty.
      tolerations:
        - key: node-role.kubernetes.io/control-plane
          effect: NoSchedule
      containers:
        - name: cluster-autoscaler
          # Keep the minor version equal to the cluster's.
          image: registry.k8s.io/autoscaling/cluster-autoscaler:v1.34.0
          command:
            - /cluster-autoscaler
            - --cloud-provider=clusterapi
            - --namespace=machinewright
            - --node-group-auto-discovery=clusterapi:namespace=machinewright
          env:
            - name: CAPI_GROUP
              value: machine.openshift.io
            - name: CAPI_VERSION
              value: v1beta1
          resources:
            requests:
              cpu: 100m
              memory: 300Mi
          securityContext:
            allowPrivilegeEscalation: false
            capabilities:
              drop: [ALL]
            runAsNonRoot: true
            runAsUser: 65532
            seccompProfile:
              type: RuntimeDefault
