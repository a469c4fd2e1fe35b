apiVersion: apps/v1
kind: Deployment
metadata:
  name: worker
  namespace: shop
  annotations:
    # The size is in the worker's source code, so the manifest says it.
    pgheadroom/pool: "12"
spec:
  replicas: 2
  selector:
    matchLabels: { app: worker }
  template:
    metadata:
      labels: { app: worker }
    spec:
      containers:
        - name: worker
          image: shop/worker:2.4.1
          env:
            - name: PGHOST
              value: shop-db-rw
