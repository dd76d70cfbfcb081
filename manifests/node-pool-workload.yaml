# Pods that do nothing but take up room on the NodePool `general`. Scale it, and watch `kubectl get machines`.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  namespace: machinewright
spec:
  replicas: 0
  selector:
    matchLabels:
      app: web
  template:
    metadata:
      labels:
        app: web
    spec:
      nodeSelector:
        machinewright.io/nodepool: general
      terminationGracePeriodSeconds: 1
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: web
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: { cpu: 600m, memory: 512Mi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
