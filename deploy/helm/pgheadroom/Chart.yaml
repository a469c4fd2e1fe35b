apiVersion: v2
name: pgheadroom
description: pgheadroom serve, which keeps a fleet of services inside what its PostgreSQL can take
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
