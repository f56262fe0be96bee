# `sheaf bench serve` as a Cloud Run service with one L4. It has never been deployed.
# docs/bench.md has the commands. The service has no key: leave it behind Cloud Run's IAM check.
apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: sheaf-bench
spec:
  template:
    metadata:
      annotations:
        # Results, and the rule of one run at a time, live in one process.
        autoscaling.knative.dev/maxScale: "1"
        # A GPU needs billing by the instance.
        run.googleapis.com/cpu-throttling: "false"
        run.googleapis.com/gpu-zonal-redundancy-disabled: "true"
    spec:
      # More than 1, so that /health and /results answer during a run.
      containerConcurrency: 16
      # Longer than --time-limit, so that the service ends a run and says why.
      timeoutSeconds: 900
      nodeSelector:
        run.googleapis.com/accelerator: nvidia-l4
      containers:
        - name: bench
          image: IMAGE
          command: [/usr/local/bin/sheaf]
          args: [bench, serve, --device=gpu, --time-limit=10m]
          # Cloud Run sets PORT to this.
          ports:
            - {name: http1, containerPort: 8080}
          resources:
            limits: {cpu: "4", memory: 16Gi, nvidia.com/gpu: "1"}
          startupProbe:
            httpGet: {path: /health, port: 8080}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /health, port: 8080}
            periodSeconds: 30
            timeoutSeconds: 10
