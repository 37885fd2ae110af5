apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: stream-cls
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow # A Kafka outage makes every worker unready, and must not block a drain.
  selector:
    matchLabels: {app.kubernetes.io/name: stream-cls}
