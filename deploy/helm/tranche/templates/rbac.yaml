{{- $name := printf "%s-node" .Release.Name }}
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
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [nodes/status], verbs: [patch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
  # These two also clear up after a node that is no longer offered by DRA.
  - {apiGroups: [resource.k8s.io], resources: [resourceclaims], verbs: [get]}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [list, watch, delete]}
  {{- if include "tranche.uses" (list . "dra") }}
  - {apiGroups: [resource.k8s.io], resources: [resourceslices], verbs: [create, update]}
  {{- end }}
  {{- if include "tranche.uses" (list . "annotations") }}
  - {apiGroups: [gpu-fractioning.kai.scheduler], resources: [gpufractioningconfigs], verbs: [get, create]}
  - {apiGroups: [gpu-fractioning.kai.scheduler], resources: [gpufractioningconfigs/status], resourceNames: [default], verbs: [patch]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [delete]}
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
metadata:
  name: {{ $name }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: {{ $name }}}
subjects: [{kind: ServiceAccount, name: {{ $name }}, namespace: {{ $.Release.Namespace | quote }}}]
{{- end }}
---
# RBAC cannot say "its own node", so this does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [UPDATE], resources: [nodes, nodes/status]}
      - {apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [pods]}
      - {apiGroups: [resource.k8s.io], apiVersions: ["*"], operations: [CREATE, UPDATE, DELETE], resources: [resourceslices]}
  matchConditions:
    - name: is-the-plugin
      expression: request.userInfo.username == "system:serviceaccount:{{ .Release.Namespace }}:{{ $name }}"
  variables:
    - {name: it, expression: 'object != null ? object : oldObject'}
    - {name: kind, expression: request.resource.resource}
  validations:
    - message: Tranche's plugin may change only what is on its own node
      expression: >-
        (variables.kind == "nodes" ? variables.it.metadata.name : variables.it.spec.?nodeName.orValue(""))
        in request.userInfo.?extra["authentication.kubernetes.io/node-name"].orValue([])
    - message: Tranche's plugin may not change a node's spec
      expression: variables.kind != "nodes" || object.spec == oldObject.spec
    - message: Tranche's plugin may delete only the pod of MPS
      expression: variables.kind != "pods" || "tranche/mps-revision" in oldObject.metadata.?labels.orValue({})
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec: {policyName: {{ $name }}, validationActions: [Deny]}
