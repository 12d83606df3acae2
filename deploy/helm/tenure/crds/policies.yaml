# The resources that "tenure bridge --sync-policies" reads. The two have the same fields.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: policies.tenure.internal
spec:
  group: tenure.internal
  scope: Namespaced
  names: {kind: Policy, plural: policies, singular: policy, shortNames: [tpol], categories: [tenure]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Agent, type: string, jsonPath: .spec.agent}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Owned, type: integer, jsonPath: .status.owned}
        - {name: Pending, type: integer, jsonPath: .status.pending}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: Policy gives objects of its own namespace and cluster to an agent.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [agent, selectors]
              properties:
                agent:
                  description: The agent that gets the objects.
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                priority: {type: integer, format: int32, description: "Within one scope, the highest wins."}
                preemption: {type: string, enum: [NEVER, ALWAYS], description: Whether it takes objects from the policies that it outranks.}
                activation: {type: string, enum: [IMMEDIATE, LAZY, LAZY_AFTER_FIRST], description: When its config is applied.}
                config: {type: object, x-kubernetes-preserve-unknown-fields: true, description: Settings that only the agent interprets.}
                selectors:
                  description: The policy matches an object if any of these does.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    required: [kind]
                    properties:
                      cluster: {type: string, description: Leave it out. The bridge refuses any cluster but its own.}
                      group: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels: {type: object, additionalProperties: {type: string}}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: {type: array, items: {type: string}}
            status:
              type: object
              # Until the bridge has seen a resource, tools that wait for it must not take it for ready.
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                storedName: {type: string, description: The policy's name in Tenure.}
                owned: {type: integer, format: int64, description: How many objects it owns.}
                pending: {type: integer, format: int64, description: How many of those wait for its config.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusterpolicies.tenure.internal
spec:
  group: tenure.internal
  scope: Cluster
  names: {kind: ClusterPolicy, plural: clusterpolicies, singular: clusterpolicy, shortNames: [tcpol], categories: [tenure]}
  versions:
    - name: v1
      served: true
      storage: true
      subresources: {status: {}}
      additionalPrinterColumns:
        - {name: Agent, type: string, jsonPath: .spec.agent}
        - {name: Ready, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].status'}
        - {name: Reason, type: string, jsonPath: '.status.conditions[?(@.type=="Ready")].reason'}
        - {name: Owned, type: integer, jsonPath: .status.owned}
        - {name: Pending, type: integer, jsonPath: .status.pending}
        - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
      schema:
        openAPIV3Schema:
          description: ClusterPolicy gives objects of its own cluster to an agent.
          type: object
          required: [spec]
          properties:
            spec:
              type: object
              required: [agent, selectors]
              properties:
                agent:
                  description: The agent that gets the objects.
                  type: string
                  pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                priority: {type: integer, format: int32, description: "Within one scope, the highest wins."}
                preemption: {type: string, enum: [NEVER, ALWAYS], description: Whether it takes objects from the policies that it outranks.}
                activation: {type: string, enum: [IMMEDIATE, LAZY, LAZY_AFTER_FIRST], description: When its config is applied.}
                config: {type: object, x-kubernetes-preserve-unknown-fields: true, description: Settings that only the agent interprets.}
                selectors:
                  description: The policy matches an object if any of these does.
                  type: array
                  minItems: 1
                  maxItems: 64
                  items:
                    type: object
                    required: [kind]
                    properties:
                      cluster: {type: string, description: Leave it out. The bridge refuses any cluster but its own.}
                      group: {type: string}
                      kind: {type: string}
                      namespace: {type: string}
                      name: {type: string}
                      labelSelector:
                        type: object
                        properties:
                          matchLabels: {type: object, additionalProperties: {type: string}}
                          matchExpressions:
                            type: array
                            items:
                              type: object
                              required: [key, operator]
                              properties:
                                key: {type: string}
                                operator: {type: string, enum: [In, NotIn, Exists, DoesNotExist]}
                                values: {type: array, items: {type: string}}
            status:
              type: object
              # Until the bridge has seen a resource, tools that wait for it must not take it for ready.
              default: {observedGeneration: -1}
              properties:
                observedGeneration: {type: integer, format: int64}
                storedName: {type: string, description: The policy's name in Tenure.}
                owned: {type: integer, format: int64, description: How many objects it owns.}
                pending: {type: integer, format: int64, description: How many of those wait for its config.}
                conditions:
                  type: array
                  x-kubernetes-list-type: map
                  x-kubernetes-list-map-keys: [type]
                  items:
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string}
                      reason: {type: string}
                      message: {type: string}
                      observedGeneration: {type: integer, format: int64}
                      lastTransitionTime: {type: string, format: date-time}
