apiVersion: v2
name: machinewright
description: Turns Kubernetes Machines into OpenStack and CloudStack servers
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [machine-api, openstack, cloudstack, autoscaling]
