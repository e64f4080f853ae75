# An autoscaling cluster on Google Cloud, which has machines of 6 vCPUs and 24 GB. See docs/cluster.md.
# Fill in PROJECT and REGISTRY, then: ray up deploy/ray-up.yaml
cluster_name: stocktune
auth_mode: token  # `ray up` sends your ~/.ray/auth_token to every node
max_workers: 34
upscaling_speed: 2.0
idle_timeout_minutes: 5

provider:
  type: gcp
  project_id: PROJECT
  region: us-central1
  availability_zone: us-central1-a

auth:
  ssh_user: ubuntu

docker:
  image: REGISTRY/stocktune:latest
  container_name: stocktune
  run_options: ["--ulimit nofile=65536:65536", "--shm-size=8g"]

head_node_type: head
available_node_types:
  # The head prepares the data and keeps the run, so it is not preemptible and takes no trials.
  head:
    resources: {CPU: 0}
    node_config:
      machineType: n2-custom-6-24576
      disks: &disks
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100
            sourceImage: projects/ubuntu-os-cloud/global/images/family/ubuntu-2204-lts
  cpu:
    min_workers: 0
    max_workers: 30
    resources: {CPU: 6, memory: 18000000000}
    node_config:
      machineType: n2-custom-6-24576
      disks: *disks
      scheduling:
        - preemptible: true
  # To use GPUs, raise max_workers, and name a disk image that has NVIDIA's driver and container toolkit.
  gpu:
    min_workers: 0
    max_workers: 0
    resources: {CPU: 6, GPU: 1, memory: 18000000000}
    docker:
      worker_image: REGISTRY/stocktune:gpu
    node_config:
      machineType: custom-6-24576
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100
            sourceImage: GPU_DISK_IMAGE
      guestAccelerators:
        - acceleratorType: nvidia-tesla-t4
          acceleratorCount: 1
      scheduling:
        - preemptible: true
        - onHostMaintenance: TERMINATE

initialization_commands:
  - command -v docker || (sudo apt-get update && sudo apt-get install --yes docker.io)
  - sudo usermod --append --groups docker $USER
setup_commands: []
head_setup_commands:
  - pip install --user google-api-python-client cryptography  # for the autoscaler
worker_setup_commands: []

head_start_ray_commands:
  - ray stop
  - >-
    ray start --head --port=6379 --object-store-memory=4000000000
    --autoscaling-config=~/ray_bootstrap_config.yaml
worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6379 --object-store-memory=4000000000
