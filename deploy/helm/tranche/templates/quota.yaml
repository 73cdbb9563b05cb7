{{- if hasPrefix "system-" .Values.priorityClassName }}
# GKE admits pods of these classes only into a namespace that has a quota for them.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}
spec:
  hard: {pods: 1G}
  scopeSelector:
    matchExpressions: [{scopeName: PriorityClass, operator: In, values: [{{ .Values.priorityClassName }}]}]
{{- end }}
