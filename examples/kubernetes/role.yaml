# All that deleg8 does in its namespace. Bind it to yourself:
#   kubectl create rolebinding deleg8 --role=deleg8 --user=YOU
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: deleg8
rules:
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [create, list, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list]
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [get, create]
  # To show why a quota or an admission rule refused a pod.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
