# Three containers share a GPU, and one of them meets its cap. After `make`, in this directory:
#
#   tranche apply -f partitions.yaml
#   OWNER=$(id -u):$(id -g) docker compose up      # or: podman-compose up
#
# The runtime must read the daemon's cdiDirectory; see docs/containers.md. Only `devices` and `user` concern Tranche.
x-worker: &worker
  image: ${IMAGE:-docker.io/library/ubuntu:24.04}
  user: ${OWNER:-0:0}  # the daemon's account, which to rootless Podman is 0
  volumes:
    - ${WORKER:-../../build/bin/tranche-demo}:/opt/tranche-demo:ro

services:
  chat:
    <<: *worker
    command: [/opt/tranche-demo, "2048"]
    devices: [tranche/partition=chat]
  train:
    <<: *worker
    command: [/opt/tranche-demo, "1024"]
    devices: [tranche/partition=train]
  greedy:
    <<: *worker
    command: [/opt/tranche-demo, "8192"]
    devices: [tranche/partition=greedy]
