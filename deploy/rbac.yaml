# What `covey operator` and `covey proxy` may do. Each job has its own role, so leave out the bindings
# of those that you do not run. No role can read a Secret.
apiVersion: v1
kind: Namespace
metadata:
  name: covey-system
  labels:
    # The proxy needs the node's network and NET_ADMIN.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: covey-operator, namespace: covey-system}
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: covey-proxy, namespace: covey-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: covey-election, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [covey-operator], verbs: [get, list, watch, update]}
  # RBAC cannot limit a create by name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: covey-election, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: covey-election}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-burst}
rules:
  - {apiGroups: [apps], resources: [statefulsets], verbs: [list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-burst}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-burst}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
---
# `--only burst` needs none of this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-leaderworkerset}
rules:
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [list, watch]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets/status], verbs: [update]}
  # Where OwnerReferencesPermissionEnforcement is on, changing an object's owners takes `delete` on it,
  # and naming an owner takes `update` on that owner's finalizers.
  - {apiGroups: [""], resources: [pods, services, persistentvolumeclaims], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [apps], resources: [controllerrevisions], verbs: [list, watch, create, patch, delete]}
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [pods/finalizers], verbs: [update]}
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [leaderworkersets.leaderworkerset.x-k8s.io]
    verbs: [get]
  # Needed only until the definition exists.
  - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [create]}
  # The two signs of upstream's controller.
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [b8b2488c.x-k8s.io], verbs: [list, watch]}
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [lws-mutating-webhook-configuration]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-leaderworkerset}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-leaderworkerset}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
---
# Without this, the operator says so and leaves DisaggregatedSets alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-disaggregatedset}
rules:
  - {apiGroups: [disaggregatedset.x-k8s.io], resources: [disaggregatedsets], verbs: [list, watch]}
  - {apiGroups: [disaggregatedset.x-k8s.io], resources: [disaggregatedsetrolescalers], verbs: [list, watch, create, delete]}
  - apiGroups: [disaggregatedset.x-k8s.io]
    resources: [disaggregatedsets/status, disaggregatedsets/finalizers, disaggregatedsetrolescalers/status]
    verbs: [update]
  - {apiGroups: [leaderworkerset.x-k8s.io], resources: [leaderworkersets], verbs: [create, patch, delete]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [disaggregatedsets.disaggregatedset.x-k8s.io, disaggregatedsetrolescalers.disaggregatedset.x-k8s.io]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-disaggregatedset}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-disaggregatedset}
subjects: [{kind: ServiceAccount, name: covey-operator, namespace: covey-system}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: covey-proxy}
rules:
  - {apiGroups: [""], resources: [services, pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
  - {apiGroups: [discovery.k8s.io], resources: [endpointslices], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: covey-proxy}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: covey-proxy}
subjects: [{kind: ServiceAccount, name: covey-proxy, namespace: covey-system}]
