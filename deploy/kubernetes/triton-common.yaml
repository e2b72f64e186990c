# Apply with triton-cpu.yaml or with triton-gpu.yaml. Clients use --triton triton:8001.
apiVersion: v1
kind: Service
metadata:
  name: triton
spec:
  # Acinar connects anew for each slide, so slides spread over the replicas, new ones included.
  selector: { app.kubernetes.io/name: acinar-triton }
  ports:
    - { name: grpc, port: 8001, targetPort: grpc }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: triton
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: acinar-triton }
---
# Kubernetes' gRPC probes need a port without TLS, so this policy is what keeps others out.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: triton
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: acinar-triton }
  policyTypes: [Ingress, Egress]
  ingress:
    - from:
        - podSelector:
            matchLabels: { acinar/triton-client: "true" }
      ports: [{ port: 8001 }]
    - from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
      ports: [{ port: 8002 }]
