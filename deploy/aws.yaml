# An on-demand GPU head, and spot workers that are added as actors ask for CPUs.
# Run `make wheel`, and then `ray up deploy/aws.yaml`. `ray down` deletes the head's disk.
cluster_name: drqn
auth_mode: token
max_workers: 8
idle_timeout_minutes: 5

provider:
  type: aws
  region: us-west-2
  cache_stopped_nodes: false # spot instances cannot be stopped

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
      InstanceType: g6.4xlarge
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 200, VolumeType: gp3}}
  actors:
    min_workers: 0
    max_workers: 8
    resources: {CPU: 16}
    node_config:
      InstanceType: c7a.4xlarge
      InstanceMarketOptions: {MarketType: spot}
      BlockDeviceMappings:
        - {DeviceName: /dev/sda1, Ebs: {VolumeSize: 140, VolumeType: gp3}}

file_mounts:
  ~/drqn-wheel: dist

setup_commands:
  - pip install --constraint ~/drqn-wheel/constraints.txt ~/drqn-wheel/*.whl

head_setup_commands:
  - pip install boto3 # for the autoscaler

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
