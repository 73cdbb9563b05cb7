{{- $settings := dict "sharing" .Values.sharing "overrides" .Values.overrides "countCards" .Values.annotations.countCards }}
{{- with .Values.nvidiaConfig }}
{{- if and .configMap .text }}{{ fail "set nvidiaConfig.configMap or nvidiaConfig.text, not both" }}{{ end }}
{{- if .configMap }}{{ $_ := set $settings "nvidiaConfig" "/etc/nvidia-config" }}{{ end }}
{{- if .text }}{{ $_ := set $settings "nvidiaConfig" "/etc/tranche/nvidia.yaml" }}{{ end }}
{{- if .default }}{{ $_ := set $settings "nvidiaConfigKey" .default }}{{ end }}
{{- end }}
{{- range list "mig" "mps" "mpsMultiUser" "cdiDirectory" }}
{{- if hasKey $.Values.daemon.config . }}{{ fail (printf "daemon.config.%s cannot be set in Kubernetes; see sharing and host" .) }}{{ end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  kube.yaml: {{ toYaml $settings | quote }}
  # Pods choose their own accounts, so one MPS server serves them all. They have had their own grace period.
  config.yaml: {{ merge (dict "mpsMultiUser" true "cdiDirectory" "/var/run/cdi") .Values.daemon.config (dict "stopGrace" "1s") | toYaml | quote }}
  nvidia.yaml: {{ toJson .Values.nvidiaConfig.text }}
