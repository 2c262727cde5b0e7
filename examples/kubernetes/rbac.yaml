# The least that `doit fleet` and `doit network` need with via=kubernetes:  kubectl apply -f rbac.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: gpu-check
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# doit-cuda's pods take this class if it exists, and then evict no job. A pod cannot ask for that by itself.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: doit-cuda}
value: 0  # a job with a higher priority may end a check
preemptionPolicy: Never
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: doit-cuda, namespace: gpu-check}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: doit-cuda, namespace: gpu-check}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [create, get, list, watch, delete]}
  - {apiGroups: [""], resources: [pods/exec], verbs: [create, get]}  # get is for WebSockets
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: doit-cuda, namespace: gpu-check}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: doit-cuda}
subjects:
  - {kind: ServiceAccount, name: doit-cuda, namespace: gpu-check}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: doit-cuda}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}  # only to do without the class above
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: doit-cuda}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: doit-cuda}
subjects:
  - {kind: ServiceAccount, name: doit-cuda, namespace: gpu-check}
