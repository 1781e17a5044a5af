apiVersion: v1
kind: ConfigMap
metadata: {name: scheduler-policy, namespace: kube-system}
data:
  policy.cfg: |
    {
      "kind": "Policy",
      "apiVersion": "v1",
      "priorities": [
        {"name": "MostRequestedPriority", "weight": 4},
        {"name": "NodePreferAvoidPodsPriority", "weight": 10000}
      ]
    }
