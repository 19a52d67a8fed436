# Needs a volume claim linkwell-models, a secret linkwell-tokens with the key "tokens", and a TLS
# secret linkwell-tls. The autoscaler sets the number of replicas.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: linkwell
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: linkwell}
  minReadySeconds: 10
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  template:
    metadata:
      labels: {app.kubernetes.io/name: linkwell}
    spec:
      # linkwell reads LINKWELL_* variables as options, so Services should set none.
      enableServiceLinks: false
      automountServiceAccountToken: false
      # The pause before the stop, the server's grace of 25 s, and a margin.
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: linkwell
          image: linkwell:0.1.0-gpu # as pushed to your registry
          env:
            - {name: LINKWELL_HTTP_PORT, value: "8080"}
            - {name: LINKWELL_LOG_FORMAT, value: json}
            - {name: LINKWELL_TOKEN_FILE, value: /secrets/tokens/tokens}
            - {name: LINKWELL_TLS_CERT, value: /secrets/tls/tls.crt}
            - {name: LINKWELL_TLS_KEY, value: /secrets/tls/tls.key}
          envFrom:
            - configMapRef: {name: linkwell-live, optional: true} # see live/
            - secretRef: {name: linkwell-journal, optional: true}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: health, containerPort: 50052}
            - {name: http, containerPort: 8080}
          startupProbe:
            grpc: {port: 50052}
            periodSeconds: 2
            failureThreshold: 150
          readinessProbe:
            grpc: {port: 50052}
            periodSeconds: 5
            timeoutSeconds: 3
          livenessProbe:
            grpc: {port: 50052}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          lifecycle:
            preStop:
              sleep: {seconds: 5} # lets the pod leave the Service first
          resources:
            # A reload holds two models for a moment.
            requests: {cpu: "2", memory: 4Gi}
            limits: {cpu: "2", memory: 4Gi, nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tokens, mountPath: /secrets/tokens, readOnly: true}
            - {name: tls, mountPath: /secrets/tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: linkwell-models, readOnly: true}
        - name: tokens
          secret: {secretName: linkwell-tokens, defaultMode: 0440}
        - name: tls
          secret: {secretName: linkwell-tls, defaultMode: 0440}
        - name: tmp
          emptyDir: {}
