# gRPC and re-ranking run on the CPU, so its use follows the load on a GPU too.
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: linkwell
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: linkwell}
  minReplicas: 2
  maxReplicas: 8
  metrics:
    - type: Resource
      resource:
        name: cpu
        # A worker is full at little more than one of the two cores.
        target: {type: Utilization, averageUtilization: 35}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: linkwell
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: linkwell}
