{{- if .Values.rightsize.schedule }}
{{- $name := printf "%s-rightsize" .Release.Name }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [apps], resources: [deployments, statefulsets], verbs: [list, patch]}
  - {apiGroups: [resource.k8s.io], resources: [resourceclaimtemplates], verbs: [get, create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}]
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ $name }}
spec:
  schedule: {{ .Values.rightsize.schedule | quote }}
  timeZone: Etc/UTC
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 0
      template:
        spec:
          {{- /* Prometheus is usually a Service. */}}
          {{- include "tranche.network" (dict "Values" .Values "dnsPolicy" "ClusterFirstWithHostNet") | nindent 10 }}
          serviceAccountName: {{ $name }}
          restartPolicy: Never
          securityContext: {runAsUser: 65534, runAsNonRoot: true}
          containers:
            - name: rightsize
              {{- include "tranche.image" . | nindent 14 }}
              securityContext: {{- include "tranche.unprivileged" . | nindent 16 }}
              env: {{- include "tranche.apiServer" . | nindent 16 }}
              command:
                - tranche
                - rightsize
                - --kubernetes
                - --apply
                - {{ print "--prometheus=" (required "set rightsize.prometheus" .Values.rightsize.prometheus) | quote }}
                - {{ print "--maintenance-window=" (required "set rightsize.maintenanceWindow" .Values.rightsize.maintenanceWindow) | quote }}
                {{- range .Values.rightsize.flags }}
                - {{ quote . }}
                {{- end }}
{{- end }}
