{{- define "tranche.image" -}}
image: {{ printf "%s:%s" (required "set image.repository; see docs/kubernetes.md" .Values.image.repository) (toString (default .Chart.AppVersion .Values.image.tag)) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{/* "true" if any GPU may be offered by that way. It takes a list of the root and the way. */}}
{{- define "tranche.uses" -}}
{{- $way := last . }}
{{- $found := false }}
{{- range append (first .).Values.overrides (first .).Values.sharing }}{{ $found = or $found (eq (toString .way) $way) }}{{ end }}
{{- if $found }}true{{ end }}
{{- end }}

{{- define "tranche.network" -}}
{{- if .Values.hostNetwork }}
hostNetwork: true
dnsPolicy: {{ .dnsPolicy | default "Default" }}
{{- end }}
imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
{{- end }}

{{- define "tranche.apiServer" -}}
{{- with .Values.apiServer }}
- {name: KUBERNETES_SERVICE_HOST, value: {{ .host | quote }}}
- {name: KUBERNETES_SERVICE_PORT, value: {{ .port | default 443 | quote }}}
{{- end }}
{{- end }}

{{/* What both pods on a node have. They see the host's processes, which is how the driver names them. */}}
{{- define "tranche.onNode" -}}
{{ include "tranche.network" . }}
hostPID: true
priorityClassName: {{ .Values.priorityClassName | quote }}
nodeSelector: {{ merge (dict "tranche/enabled" "true") .Values.nodeSelector | toJson }}
tolerations: {{ toJson .Values.tolerations }}
{{- end }}

{{/* The GPU Operator cannot unload the driver while anything has it open. It must have drained the node by then. */}}
{{- define "tranche.driverIsSteady" -}}
- {key: nvidia.com/gpu-driver-upgrade-state, operator: NotIn, values: [pod-restart-required]}
{{- end }}

{{- define "tranche.nodeVariables" -}}
- {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
- {name: TRANCHE_STATE_DIR, value: {{ .Values.host.stateDirectory }}}
- {name: TRANCHE_DRIVER_ROOT, value: {{ .Values.host.driverRoot | quote }}}
- {name: TRANCHE_SIMULATE, value: {{ .Values.simulate | quote }}}
{{- end }}

{{- define "tranche.driverMounts" -}}
- {name: state, mountPath: {{ .Values.host.stateDirectory }}}
- {name: shm, mountPath: /dev/shm}
- {name: host, mountPath: /host, readOnly: true, mountPropagation: HostToContainer}
{{- end }}

{{- define "tranche.driverVolumes" -}}
- {name: state, hostPath: {path: {{ .Values.host.stateDirectory }}, type: DirectoryOrCreate}}
- {name: shm, hostPath: {path: /dev/shm/tranche, type: DirectoryOrCreate}}
- {name: host, hostPath: {path: /}}
{{- end }}

{{- define "tranche.unprivileged" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: {drop: [ALL]}
{{- end }}

{{- define "tranche.mpsPod" -}}
{{ include "tranche.onNode" . }}
automountServiceAccountToken: false
terminationGracePeriodSeconds: 5
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms:
        - matchExpressions: {{- include "tranche.driverIsSteady" . | nindent 12 }}
containers:
  - name: mps
    {{- include "tranche.image" . | nindent 4 }}
    command: [tranche-kube, mps]
    securityContext: {privileged: true}
    resources: {{ toJson .Values.mps.resources }}
    env: {{- include "tranche.nodeVariables" . | nindent 6 }}
    volumeMounts: {{- include "tranche.driverMounts" . | nindent 6 }}
volumes: {{- include "tranche.driverVolumes" . | nindent 2 }}
{{- end }}

{{- define "tranche.mpsRevision" -}}
{{ include "tranche.mpsPod" . | sha256sum | trunc 16 | quote }}
{{- end }}
