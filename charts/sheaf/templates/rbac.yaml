apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ .Release.Name }}-operator
  namespace: {{ .Release.Namespace }}
  labels: {{- include "sheaf.labels" (list $ "operator") | nindent 4 }}
---
# Each verb is one that the operator uses. It reads no Secret: the kubelet hands keys to workers.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-operator
  labels: {{- include "sheaf.labels" (list $ "operator") | nindent 4 }}
rules:
  - apiGroups: [sheaf.dev]
    resources: [vectorindexes]
    verbs: [get, list, watch]
  - apiGroups: [sheaf.dev]
    resources: [gpunodes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [sheaf.dev]
    resources: [vectorindexes/status, gpunodes/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # Its UID tells this cluster from others that reach the same bucket.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [list, watch, create, patch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ .Release.Name }}-operator
  labels: {{- include "sheaf.labels" (list $ "operator") | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ .Release.Name }}-operator
subjects:
  - kind: ServiceAccount
    name: {{ .Release.Name }}-operator
    namespace: {{ .Release.Namespace }}
---
# This and the next extend Kubernetes' own roles view, edit and admin to VectorIndexes.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-view
  labels: {{- include "sheaf.labels" (list $ "operator") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [sheaf.dev]
    resources: [vectorindexes, vectorindexes/status]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ .Release.Name }}-edit
  labels: {{- include "sheaf.labels" (list $ "operator") | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
    rbac.authorization.k8s.io/aggregate-to-admin: "true"
rules:
  - apiGroups: [sheaf.dev]
    resources: [vectorindexes]
    verbs: [create, update, patch, delete, deletecollection]
