{{- $host := .Values.host }}
{{- $fractions := include "tranche.uses" (list . "annotations") }}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}-node
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}, app.kubernetes.io/component: node}
  updateStrategy: {rollingUpdate: {maxUnavailable: {{ .Values.maxUnavailable }}}}
  template:
    metadata:
      labels: {app.kubernetes.io/instance: {{ .Release.Name }}, app.kubernetes.io/component: node}
      annotations:
        kubectl.kubernetes.io/default-container: daemon
        tranche/settings: {{ include (print .Template.BasePath "/settings.yaml") . | sha256sum | trunc 16 | quote }}
    spec:
      {{- include "tranche.onNode" . | nindent 6 }}
      serviceAccountName: {{ .Release.Name }}-node
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  {{- include "tranche.driverIsSteady" . | nindent 18 }}
                  # NVIDIA's MIG manager may have to reset a card, which the daemon would hold open.
                  - {key: nvidia.com/mig.config.state, operator: NotIn, values: [pending, rebooting]}
      containers:
        - name: daemon
          {{- include "tranche.image" . | nindent 10 }}
          command: [tranche-kube, daemon]
          securityContext: {privileged: true}
          resources: {{ toJson .Values.daemon.resources }}
          env:
            {{- include "tranche.nodeVariables" . | nindent 12 }}
            {{- include "tranche.apiServer" . | nindent 12 }}
            - {name: TRANCHE_USE_NURSERY, value: "1"}
            - {name: TRANCHE_SHM_ON_HOST, value: /dev/shm/tranche}
          volumeMounts:
            {{- include "tranche.driverMounts" . | nindent 12 }}
            - {name: settings, mountPath: /etc/tranche, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi}
        - name: plugin
          {{- include "tranche.image" . | nindent 10 }}
          command: [tranche-kube, plugin]
          securityContext: {{- include "tranche.unprivileged" . | nindent 12 }}
          resources: {{ toJson .Values.plugin.resources }}
          ports: [{name: metrics, containerPort: {{ .Values.metrics.port }}}]
          readinessProbe:
            httpGet:
              path: /healthz
              port: metrics
              {{- if not (has .Values.metrics.listen (list "0.0.0.0" "[::]")) }}
              host: {{ .Values.metrics.listen | trimAll "[]" | quote }}
              {{- end }}
            periodSeconds: 2
          env:
            {{- include "tranche.nodeVariables" . | nindent 12 }}
            {{- include "tranche.apiServer" . | nindent 12 }}
            - {name: POD_NAMESPACE, value: {{ .Release.Namespace | quote }}}
            - {name: TRANCHE_LISTEN, value: "{{ .Values.metrics.listen }}:{{ .Values.metrics.port }}"}
            - {name: TRANCHE_CDI_ON_HOST, value: {{ $host.cdiDirectory }}}
            - {name: TRANCHE_CRI_SOCKET, value: /run/cri/{{ base $host.criSocket }}}
            - {name: TRANCHE_NRI_SOCKET, value: /run/nri/{{ base $host.nriSocket }}}
            - {name: TRANCHE_MPS_REVISION, value: {{ include "tranche.mpsRevision" . }}}
          volumeMounts:
            - {name: state, mountPath: {{ $host.stateDirectory }}}
            - {name: settings, mountPath: /etc/tranche, readOnly: true}
            - {name: cdi, mountPath: /var/run/cdi, readOnly: true}
            - {name: device-plugins, mountPath: /var/lib/kubelet/device-plugins}
            - {name: plugin-registry, mountPath: /var/lib/kubelet/plugins_registry}
            - {name: pod-resources, mountPath: /var/lib/kubelet/pod-resources, readOnly: true}
            # Otherwise this would hold on to the root of every container that is there when it starts.
            - {name: cri, mountPath: /run/cri, readOnly: true, mountPropagation: HostToContainer}
            {{- if $fractions }}
            - {name: nri, mountPath: /run/nri, readOnly: true}
            {{- end }}
            {{- if .Values.nvidiaConfig.configMap }}
            - {name: nvidia-config, mountPath: /etc/nvidia-config, readOnly: true}
            {{- end }}
      # Sockets come by their directories, since whoever restarts makes a new one.
      volumes:
        {{- include "tranche.driverVolumes" . | nindent 8 }}
        - {name: settings, configMap: {name: {{ .Release.Name }}}}
        - {name: cdi, hostPath: {path: {{ $host.cdiDirectory }}, type: DirectoryOrCreate}}
        - {name: device-plugins, hostPath: {path: /var/lib/kubelet/device-plugins}}   # wherever the rest is
        - {name: plugin-registry, hostPath: {path: {{ $host.kubeletDirectory }}/plugins_registry}}
        - {name: pod-resources, hostPath: {path: {{ $host.kubeletDirectory }}/pod-resources}}
        - {name: cri, hostPath: {path: {{ dir $host.criSocket }}, type: DirectoryOrCreate}}
        {{- if $fractions }}
        - {name: nri, hostPath: {path: {{ dir $host.nriSocket }}, type: DirectoryOrCreate}}
        {{- end }}
        {{- with .Values.nvidiaConfig.configMap }}
        - {name: nvidia-config, configMap: {name: {{ . | quote }}}}
        {{- end }}
{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/instance: {{ .Release.Name }}, app.kubernetes.io/component: node}
  podMetricsEndpoints:
    - port: metrics
      honorLabels: true   # namespace, pod and container are the workload's
      relabelings: [{sourceLabels: [__meta_kubernetes_pod_node_name], targetLabel: node}]
{{- end }}
