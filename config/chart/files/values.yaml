# The operator serves the Machines of the release's namespace. A cluster takes one release.

# One string with the whole reference works too: `image: REGISTRY/machinewright:0.1.0`.
image:
  repository: machinewright
  # Empty for the chart's appVersion.
  tag: ""
  # Such as sha256:0123…. It takes the place of the tag.
  digest: ""
  pullPolicy: ""
imagePullSecrets: []

replicas: 2
# Further flags of `machinewright run`.
args: []

resources:
  requests: { cpu: 10m, memory: 64Mi }
  limits: { memory: 1Gi }

priorityClassName: system-cluster-critical
nodeSelector: {}
# The operator has to run where there are no workers yet.
tolerations:
  - { key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule }
  - { key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule }
  # On CloudStack it is the operator that removes this taint.
  - { key: node.cloudprovider.kubernetes.io/uninitialized, operator: Exists, effect: NoSchedule }
affinity:
  nodeAffinity:
    preferredDuringSchedulingIgnoredDuringExecution:
      - weight: 100
        preference:
          matchExpressions: [{ key: node-role.kubernetes.io/control-plane, operator: Exists }]
topologySpreadConstraints:
  - maxSkew: 1
    topologyKey: kubernetes.io/hostname
    whenUnsatisfiable: ScheduleAnyway
    labelSelector:
      matchLabels: { app.kubernetes.io/name: machinewright }
podDisruptionBudget:
  enabled: true

podAnnotations: {}
podLabels: {}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }

# The proxy through which the cloud is reached.
proxy:
  httpProxy: ""
  httpsProxy: ""
  noProxy: ""

# Certificates to trust besides the image's, for the cloud or the proxy. Give `pem` or `configMap`.
extraCA:
  pem: ""
  # The name of a ConfigMap of your own, and its key.
  configMap: ""
  key: ca.crt

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# Merged over the container and the pod's spec, after all of the above. A list replaces a list.
container: {}
pod: {}

# Lets user data use `.Token`, at the price of creating and deleting Secrets in kube-system.
joinTokens: false
# Lets health checks use a `remediationTemplate`.
remediation: false
# The rights that --cloud-node-secret needs.
cloudNodes: false
# Refuses mistakes at `kubectl apply`.
admissionPolicy: true

crds:
  # Installs and upgrades the CRDs. One that this release does not own is left as it is, and
  # `helm uninstall` never removes one.
  install: true
  # Refuses to delete the CRDs or the namespace, which would delete every server. The guard
  # outlives the release: to lift it, delete the ValidatingAdmissionPolicyBinding machinewright-guard.
  guard: true

# These two need the CRDs of the Prometheus operator.
serviceMonitor:
  enabled: false
  labels: {}
  # Empty for Prometheus's own interval.
  interval: ""
prometheusRule:
  enabled: false
  labels: {}
