# docs/kubernetes.md explains these. Tranche runs on the nodes that have the label tranche/enabled=true.
image:
  repository: ""   # required: an image built from deploy/image/Containerfile
  tag: ""          # the chart's appVersion by default
  pullPolicy: IfNotPresent
  pullSecrets: []

sharing:
  way: device-plugin   # device-plugin, dra or annotations
  strategy: mps        # mps or time-slicing
  # clients: 10        # on each GPU, from 1 to 48; by default 1 for the device plugin, and otherwise 48
  mig: none            # none, a profile like 1g.10gb, or with dra any
  reportOnly: false    # for the device plugin: report a replica that passes its memory, and let it

# The same keys, for the GPUs of a model, an index or a UUID. The last match counts.
overrides: []
#  - {gpus: A100, mig: 1g.5gb, clients: 1}

# The configuration of NVIDIA's device plugin, in place of strategy and clients.
nvidiaConfig:
  configMap: ""   # the name of one in this namespace
  text: ""        # or the file itself, as from --set-file
  default: ""     # the key for nodes without the label nvidia.com/device-plugin.config

dra:
  deviceClasses: true   # gpu.nvidia.com and mig.nvidia.com; turn it off where NVIDIA's chart has made them

annotations:
  schedulers: ["system:serviceaccount:kai-scheduler:binder"]   # the users that may write gpus.devices
  countCards: true   # as nvidia.com/gpu; turn it off where NVIDIA's device plugin stays to do that
  crd: true   # GpuFractioningConfig, which KAI waits for; turn it off where another chart has it

daemon:
  config: {}   # more of the daemon's configuration, such as reserve or tenants
  resources:
    requests: {cpu: 100m, memory: 128Mi}
plugin:
  resources:
    requests: {cpu: 20m, memory: 64Mi}
mps:
  resources:
    requests: {cpu: 100m, memory: 256Mi}

metrics:
  listen: 0.0.0.0
  port: 9470
  podMonitor: false   # for the Prometheus Operator

rightsize:
  schedule: ""            # of a CronJob, in UTC, that resizes the workloads which opt in
  prometheus: ""          # its URL
  maintenanceWindow: ""   # like 02:00-04:00, in UTC
  flags: []

host:
  stateDirectory: /var/lib/tranche
  kubeletDirectory: /var/lib/kubelet
  cdiDirectory: /var/run/cdi
  criSocket: /run/containerd/containerd.sock
  nriSocket: /var/run/nri/nri.sock
  driverRoot: ""   # by default the GPU Operator's, GKE's or the host's, whichever is there first

nodeSelector: {}
tolerations:
  - operator: Exists
priorityClassName: system-node-critical
maxUnavailable: 10%   # of the nodes, in an upgrade; one with a failed check counts
hostNetwork: false
apiServer: {}   # {host, port}, where pods cannot reach the Service "kubernetes"
simulate: ""    # a simulated GPU, like h100x2, for a cluster that has no real ones
