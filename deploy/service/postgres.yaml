# One PostgreSQL for kubernetes.yaml. Leave this file out if you have a managed one.
apiVersion: v1
kind: Service
metadata:
  name: postgres
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: acinar-postgres }
  ports: [{ port: 5432 }]
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: postgres
spec:
  serviceName: postgres
  selector:
    matchLabels: { app.kubernetes.io/name: acinar-postgres }
  template:
    metadata:
      labels: { app.kubernetes.io/name: acinar-postgres }
    spec:
      automountServiceAccountToken: false
      securityContext: { runAsNonRoot: true, runAsUser: 999, fsGroup: 999, fsGroupChangePolicy: OnRootMismatch }
      containers:
        - name: postgres
          image: postgres:15
          env:
            - { name: POSTGRES_USER, value: acinar }
            - { name: POSTGRES_PASSWORD, valueFrom: { secretKeyRef: { name: acinar-database, key: password } } }
            - { name: PGDATA, value: /var/lib/postgresql/data/acinar }
          readinessProbe: { exec: { command: [pg_isready, --host=127.0.0.1, --username=acinar] } }
          volumeMounts: [{ name: data, mountPath: /var/lib/postgresql/data }]
  volumeClaimTemplates:
    - metadata: { name: data }
      spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 20Gi } } }
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: postgres
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: acinar-postgres }
  ingress:
    - from: [{ podSelector: { matchLabels: { acinar/database-client: "true" } } }]
      ports: [{ port: 5432 }]
