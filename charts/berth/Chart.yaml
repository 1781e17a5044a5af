apiVersion: v2
name: berth
description: Decides where pods run on Kubernetes, and how they leave.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [scheduling, tolerations, admission, openfaas]
