apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-mps
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}, app.kubernetes.io/component: mps}
  # The end of an MPS server is that of its clients. The node's plugin deletes an outdated pod once it has none.
  updateStrategy: {type: OnDelete}
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: {{ .Release.Name }}
        app.kubernetes.io/component: mps
        tranche/mps-revision: {{ include "tranche.mpsRevision" . }}
    spec: {{- include "tranche.mpsPod" . | nindent 6 }}
