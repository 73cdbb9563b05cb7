{{- if and .Values.dra.deviceClasses (include "tranche.uses" (list . "dra")) }}
{{- range list "gpu" "mig" }}
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: {{ . }}.nvidia.com
spec:
  selectors:
    - cel: {expression: 'device.driver == "gpu.nvidia.com" && device.attributes["gpu.nvidia.com"].type == "{{ . }}"'}
{{- end }}
{{- end }}
