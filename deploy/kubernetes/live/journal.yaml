# Makes the replicas take writes, through one PostgreSQL server. It needs a secret linkwell-journal
# with the key PGPASSWORD, and the key "writers" in the secret linkwell-tokens. With a database of
# your own, keep only the config map.
apiVersion: v1
kind: ConfigMap
metadata:
  name: linkwell-live
data:
  LINKWELL_JOURNAL: postgresql://linkwell@linkwell-journal/linkwell
  LINKWELL_WRITE_TOKEN_FILE: /secrets/tokens/writers
---
apiVersion: v1
kind: Service
metadata:
  name: linkwell-journal
spec:
  selector: {app.kubernetes.io/name: linkwell-journal}
  ports:
    - {name: postgres, port: 5432}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: linkwell-journal
spec:
  serviceName: linkwell-journal
  selector:
    matchLabels: {app.kubernetes.io/name: linkwell-journal}
  template:
    metadata:
      labels: {app.kubernetes.io/name: linkwell-journal}
    spec:
      automountServiceAccountToken: false
      securityContext: {runAsNonRoot: true, runAsUser: 999, fsGroup: 999}
      containers:
        - name: postgres
          image: postgres:15-bookworm
          env:
            - {name: POSTGRES_USER, value: linkwell}
            - {name: PGDATA, value: /var/lib/postgresql/data/journal}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: linkwell-journal, key: PGPASSWORD}
          readinessProbe:
            exec: {command: [pg_isready, -h, 127.0.0.1]}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql/data}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 10Gi}
