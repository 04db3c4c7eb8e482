apiVersion: v2
name: epochline
description: An in-memory transactional store that speaks MySQL's protocol and replicates by epochs
type: application
version: 0.1.0
appVersion: 0.1.0
# A pod learns its node id from the pod-index label.
kubeVersion: ">=1.28.0-0"
