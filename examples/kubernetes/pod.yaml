# A pod template for `machines`. deleg8 replaces the first container's name and command, and keeps the rest.
# Further containers run as sidecars, which end with the first.
metadata:
  annotations:
    # A pod may hold work that has not been fetched yet.
    cluster-autoscaler.kubernetes.io/safe-to-evict: "false"
spec:
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    runAsGroup: 1000
    fsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: agents
      # Built from the Dockerfile beside this file.
      image: registry.example.com/deleg8-agents:1
      env:
        - name: HOME
          value: /home/agent
      # The backend's key: kubectl create secret generic deleg8-keys --from-literal=ANTHROPIC_API_KEY=...
      envFrom:
        - secretRef:
            name: deleg8-keys
      # For all the agents of one pod, with their builds.
      resources:
        requests: { cpu: "2", memory: 4Gi }
        limits: { memory: 8Gi }
      securityContext:
        allowPrivilegeEscalation: false
        capabilities:
          drop: [ALL]
      volumeMounts:
        - name: home
          mountPath: /home/agent
  volumes:
    - name: home
      emptyDir: {}
