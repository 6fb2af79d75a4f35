apiVersion: v2
name: plimsoll
description: A Kubernetes scheduler that places pods by real load
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.23.0-0"
