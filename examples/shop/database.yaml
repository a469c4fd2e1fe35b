apiVersion: postgresql.cnpg.io/v1
kind: Cluster
metadata:
  name: shop-db
  namespace: shop
spec:
  instances: 2
  storage:
    size: 50Gi
  postgresql:
    parameters:
      max_connections: "200"
