apiVersion: v1
kind: Service
metadata:
  name: linkwell
spec:
  selector: {app.kubernetes.io/name: linkwell}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: http, port: 8080, targetPort: http}
