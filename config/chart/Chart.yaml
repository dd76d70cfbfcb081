apiVersion: v2
name: machinewright
description: Turns Kubernetes Machines into OpenStack and CloudStack servers
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
