# An on-demand GPU head, and pre-emptible workers that are added as actors ask for CPUs.
# Fill in the project, run `make wheel`, and then `ray up deploy/gcp.yaml`.
# `ray down` deletes the head's disk.
cluster_name: drqn
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: gcp
  region: us-west1
  availability_zone: us-west1-a
  project_id: your-project

auth:
  ssh_user: ubuntu

docker:
  container_name: drqn
  head_image: rayproject/ray:2.61.0-py311-gpu
  worker_image: rayproject/ray:2.61.0-py311-cpu

head_node_type: learner
available_node_types:
  learner:
    resources: {CPU: 0, GPU: 1} # no CPUs on offer, which keeps actors away from the learner
    node_config:
      machineType: g2-standard-16
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 200
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cu121
      metadata:
        items: [{key: install-nvidia-driver, value: "True"}]
      scheduling: [{onHostMaintenance: TERMINATE}]
  actors:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      machineType: c2d-highcpu-16
      disks:
        - boot: true
          autoDelete: true
          type: PERSISTENT
          initializeParams:
            diskSizeGb: 100
            sourceImage: projects/deeplearning-platform-release/global/images/family/common-cpu
      scheduling: [{preemptible: true}]

file_mounts:
  ~/drqn-wheel: dist

setup_commands:
  - pip install --constraint ~/drqn-wheel/constraints.txt ~/drqn-wheel/*.whl

head_setup_commands:
  - pip install google-api-python-client cryptography # for the autoscaler

# Without the URL, Ray reports that its reports are off.
head_start_ray_commands:
  - ray stop
  - >-
    RAY_USAGE_STATS_REPORT_URL=http://127.0.0.1:9/
    ray start --head --port=6380 --include-dashboard=false --disable-usage-stats
    --autoscaling-config=~/ray_bootstrap_config.yaml

worker_start_ray_commands:
  - ray stop
  - ray start --address=$RAY_HEAD_IP:6380 --disable-usage-stats
