# `sheaf bench serve` as a Kubernetes Job with one GPU. It has never run on a cluster.
# docs/bench.md has the commands.
apiVersion: batch/v1
kind: Job
metadata:
  name: sheaf-bench
spec:
  backoffLimit: 0
  # The service never ends by itself, so this gives a forgotten GPU back.
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 3600
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      # Where NVIDIA's runtime is not the nodes' default:
      # runtimeClassName: nvidia
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: bench
          image: IMAGE
          command: [/usr/local/bin/sheaf]
          # There is no key, so it keeps to loopback: `kubectl port-forward` reaches it, and no pod does.
          args: [bench, serve, --device=gpu, "--listen=127.0.0.1:8080"]
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: rows, mountPath: /tmp}
      volumes:
        - {name: rows, emptyDir: {}}
