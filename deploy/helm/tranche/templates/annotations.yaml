{{- if include "tranche.uses" (list . "annotations") }}
# Whoever writes gpus.devices gets those cards. A binding's annotations are copied to its pod, and a change of status can
# carry some too.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ .Release.Name }}-annotations
spec:
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [pods, pods/status, pods/binding, bindings]}
  matchConditions:
    - name: is-not-the-scheduler
      expression: {{ printf "!(request.userInfo.username in %s)" (toJson .Values.annotations.schedulers) | toJson }}
  variables:
    - {name: now, expression: 'object.metadata.?annotations.orValue({})'}
    - {name: before, expression: 'oldObject == null ? {} : oldObject.metadata.?annotations.orValue({})'}
    - name: changed
      expression: >-
        variables.now.filter(k, k.startsWith("nvidia.com/container.") && (!(k in variables.before) || variables.before[k] != variables.now[k]))
        + variables.before.filter(k, k.startsWith("nvidia.com/container.") && !(k in variables.now))
  validations:
    - message: only the scheduler may write nvidia.com/container.NAME.gpus.devices
      reason: Forbidden
      expression: '!variables.changed.exists(k, k.endsWith(".gpus.devices"))'
    - message: a pod's nvidia.com/container annotations cannot change once it has its GPUs; resize it with tranche/memory
      reason: Forbidden
      expression: >-
        size(variables.changed) == 0 || (request.kind.kind != "Binding" && !variables.before.exists(k, k.endsWith(".gpus.devices")))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ .Release.Name }}-annotations
spec: {policyName: {{ .Release.Name }}-annotations, validationActions: [Deny]}
{{- if .Values.annotations.crd }}
---
# KAI reads only the conditions of the object named default, which the first ready node makes.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: gpufractioningconfigs.gpu-fractioning.kai.scheduler
spec:
  group: gpu-fractioning.kai.scheduler
  scope: Cluster
  names: {kind: GpuFractioningConfig, plural: gpufractioningconfigs}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources: {status: {}}
      schema:
        openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}
{{- end }}
{{- end }}
