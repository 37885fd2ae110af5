# The API and the page, on any worker that is ready.
apiVersion: v1
kind: Service
metadata:
  name: stream-cls
spec:
  selector: {app.kubernetes.io/name: stream-cls}
  ports:
    - {name: http, port: 9640, targetPort: http}
---
# Every worker, ready or not, for Prometheus to find.
apiVersion: v1
kind: Service
metadata:
  name: stream-cls-workers
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app.kubernetes.io/name: stream-cls}
  ports:
    - {name: http, port: 9640, targetPort: http}
