apiVersion: v2
name: tranche
description: Enforced, elastic partitions of NVIDIA GPUs
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
