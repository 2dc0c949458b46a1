apiVersion: v2
name: drone-runner-kube
description: A Kubernetes runner for Drone CI
type: application
version: 0.6.0
appVersion: 0.6.0
home: https://github.com/dronerunnerkube/drone-runner-kube
keywords: [drone, ci]
