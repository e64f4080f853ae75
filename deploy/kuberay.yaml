# An autoscaling cluster for KubeRay 1.6 or later. See docs/cluster.md.
# Fill in REGISTRY, then: kubectl apply -f deploy/kuberay.yaml
apiVersion: ray.io/v1
kind: RayCluster
metadata:
  name: stocktune
spec:
  rayVersion: "2.61.0"
  authOptions:
    mode: token  # the operator makes a token and keeps it in the Secret "stocktune"
  enableInTreeAutoscaling: true
  autoscalerOptions:
    version: v2
    idleTimeoutSeconds: 300

  # The head prepares the data and keeps the run, so it takes no trials. Keep it off preemptible nodes.
  headGroupSpec:
    rayStartParams:
      num-cpus: "0"
      object-store-memory: "4000000000"
    template:
      spec:
        restartPolicy: Never
        containers:
          - name: head
            image: REGISTRY/stocktune:latest
            resources:
              requests: {cpu: "4", memory: 24G}
              limits: {cpu: "4", memory: 24G}

  workerGroupSpecs:
    # Of 24 GB, Ray offers 18 to trials. The shared data takes up to 4, and Ray itself the rest.
    - groupName: cpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 30
      rayStartParams:
        memory: "18000000000"
        object-store-memory: "4000000000"
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: worker
              image: REGISTRY/stocktune:latest
              resources:
                requests: {cpu: "6", memory: 24G}
                limits: {cpu: "6", memory: 24G}

    # To use GPUs, raise maxReplicas.
    - groupName: gpu
      replicas: 0
      minReplicas: 0
      maxReplicas: 0
      rayStartParams:
        memory: "18000000000"
        object-store-memory: "4000000000"
      template:
        spec:
          restartPolicy: Never
          tolerations:
            - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
          containers:
            - name: worker
              image: REGISTRY/stocktune:gpu
              resources:
                requests: {cpu: "6", memory: 24G, nvidia.com/gpu: "1"}
                limits: {cpu: "6", memory: 24G, nvidia.com/gpu: "1"}
