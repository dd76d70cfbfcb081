# The Machines are those of the release's namespace. A cluster takes one release.

# Empty for machinewright:<the chart's version>.
image: ""
replicas: 2
# Further flags of `machinewright run`.
args: []
# Merged over the container and the pod's spec: `resources`, `env`, `nodeSelector` and so on.
container: {}
pod: {}

# Lets user data use `.Token`, at the price of creating and deleting Secrets in kube-system.
joinTokens: false
# Lets health checks use a `remediationTemplate`.
remediation: false
# Refuses mistakes at `kubectl apply`.
admissionPolicy: true
