apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machines.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    categories:
    - machinewright
    kind: Machine
    listKind: MachineList
    plural: machines
    shortNames:
    - ma
    singular: machine
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/instance-type']
      name: Type
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/region']
      name: Region
      type: string
    - jsonPath: .metadata.labels['machine\.openshift\.io/zone']
      name: Zone
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nodeRef.name
      name: Node
      priority: 1
      type: string
    - jsonPath: .spec.providerID
      name: ProviderID
      priority: 1
      type: string
    - jsonPath: .metadata.annotations['machine\.openshift\.io/instance-state']
      name: State
      priority: 1
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A Machine is one cloud server that is meant to become a Node.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: The server that is wanted, and what its Node should carry.
            properties:
              lifecycleHooks:
                description: Hooks that hold up the deletion of this Machine.
                properties:
                  preDrain:
                    description: The Node is not drained while this list has entries.
                    items:
                      properties:
                        name:
                          description: Unique in its list. May start with a domain and a slash.
                          maxLength: 256
                          minLength: 3
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                          type: string
                        owner:
                          description: Who will remove the hook.
                          maxLength: 512
                          minLength: 3
                          type: string
                      required:
                      - name
                      - owner
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  preTerminate:
                    description: The server is not deleted while this list has entries.
                    items:
                      properties:
                        name:
                          description: Unique in its list. May start with a domain and a slash.
                          maxLength: 256
                          minLength: 3
                          pattern: >-
                            ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                          type: string
                        owner:
                          description: Who will remove the hook.
                          maxLength: 512
                          minLength: 3
                          type: string
                      required:
                      - name
                      - owner
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                type: object
              metadata:
                description: Labels and annotations for the Node.
                properties:
                  annotations:
                    additionalProperties:
                      type: string
                    type: object
                  generateName:
                    type: string
                  labels:
                    additionalProperties:
                      type: string
                    type: object
                  name:
                    type: string
                  namespace:
                    type: string
                  ownerReferences:
                    items:
                      description: >-
                        OwnerReference contains enough information to let you identify an owning
                        object. An owning object must be in the same namespace as the dependent, or be
                        cluster-scoped, so there is no namespace field.
                      properties:
                        apiVersion:
                          description: API version of the referent.
                          type: string
                        blockOwnerDeletion:
                          description: >-
                            If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                            owner cannot be deleted from the key-value store until this reference is removed. See
                            https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                          type: boolean
                        controller:
                          description: If true, this reference points to the managing controller.
                          type: boolean
                        kind:
                          description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                          type: string
                        name:
                          description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                          type: string
                        uid:
                          description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                          type: string
                      required:
                      - apiVersion
                      - kind
                      - name
                      - uid
                      type: object
                      x-kubernetes-map-type: atomic
                    type: array
                    x-kubernetes-list-map-keys:
                    - uid
                    x-kubernetes-list-type: map
                type: object
              providerID:
                description: Identifies the server. Written once, when the server is up or adopted.
                type: string
              providerSpec:
                description: The server, in its cloud's terms.
                properties:
                  value:
                    description: Its `kind` selects the cloud. `machinewright check` validates it.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
              taints:
                description: Taints for the Node.
                items:
                  description: >-
                    The node this Taint is attached to has the "effect" on any pod that does not
                    tolerate the Taint.
                  properties:
                    effect:
                      description: >-
                        Required. The effect of the taint on pods that do not tolerate the taint. Valid
                        effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: >-
                        TimeAdded represents the time at which the taint was added. It is only written
                        for NoExecute taints.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
            type: object
          status:
            default:
              observedGeneration: -1
            description: What is known of the server and its Node.
            properties:
              addresses:
                description: The server's addresses and names.
                items:
                  description: NodeAddress contains information for the node's address.
                  properties:
                    address:
                      description: The node address.
                      type: string
                    type:
                      description: Node address type, one of Hostname, ExternalIP or InternalIP.
                      type: string
                  required:
                  - address
                  - type
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              conditions:
                description: What the Machine waits for, and what went wrong.
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      description: When the status or its cause last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: >-
                        The generation that was observed. Only UpToDate and a NodePool's conditions
                        give it.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in CamelCase.
                      type: string
                    severity:
                      description: "How much a False status matters: Error, Warning or Info."
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What was observed, in CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              errorMessage:
                description: Why the Machine failed for good, for people.
                type: string
              errorReason:
                description: Why the Machine failed for good, in CamelCase.
                type: string
              failureMessage:
                description: A copy of errorMessage, where the cluster autoscaler looks for it.
                type: string
              lastOperation:
                description: Accepted for compatibility, and never written.
                properties:
                  description:
                    type: string
                  lastUpdated:
                    format: date-time
                    type: string
                  state:
                    type: string
                  type:
                    type: string
                type: object
              lastUpdated:
                description: When the phase, a condition, an error or the Node last changed.
                format: date-time
                type: string
              nodeRef:
                description: The Node that runs on the server.
                properties:
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  fieldPath:
                    description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                    type: string
                  kind:
                    description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                    type: string
                  name:
                    description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                    type: string
                  namespace:
                    description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                    type: string
                  resourceVersion:
                    description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                    type: string
                  uid:
                    description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              phase:
                description: Provisioning, Provisioned, Running, Deleting or Failed.
                type: string
              providerStatus:
                description: The operator's record of what it made in the cloud. Do not edit it.
                type: object
                x-kubernetes-preserve-unknown-fields: true
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinesets.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    categories:
    - machinewright
    kind: MachineSet
    listKind: MachineSetList
    plural: machinesets
    shortNames:
    - ms
    singular: machineset
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Current
      type: integer
    - jsonPath: .status.readyReplicas
      name: Ready
      type: integer
    - jsonPath: .status.availableReplicas
      name: Available
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.conditions[?(@.type=="UpToDate")].status
      name: Up-to-date
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].message
      name: Message
      priority: 1
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A MachineSet keeps a number of Machines made from one template.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: How many Machines are wanted, and what they look like.
            properties:
              deletePolicy:
                description: Which Machines go first, after those that are marked, failed or without a Node.
                enum:
                - Random
                - Newest
                - Oldest
                type: string
              minReadySeconds:
                description: How long a Node must have been ready for its Machine to count as available.
                format: int32
                type: integer
              replicas:
                default: 1
                description: The number of Machines to keep.
                format: int32
                type: integer
              selector:
                description: Selects the members. It must not be empty, and must match the template's labels.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              template:
                description: What new Machines are made from.
                properties:
                  metadata:
                    description: Labels and annotations for each Machine.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      generateName:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          description: >-
                            OwnerReference contains enough information to let you identify an owning
                            object. An owning object must be in the same namespace as the dependent, or be
                            cluster-scoped, so there is no namespace field.
                          properties:
                            apiVersion:
                              description: API version of the referent.
                              type: string
                            blockOwnerDeletion:
                              description: >-
                                If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                owner cannot be deleted from the key-value store until this reference is removed. See
                                https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                              type: boolean
                            controller:
                              description: If true, this reference points to the managing controller.
                              type: boolean
                            kind:
                              description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                              type: string
                            name:
                              description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                              type: string
                            uid:
                              description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                        x-kubernetes-list-map-keys:
                        - uid
                        x-kubernetes-list-type: map
                    type: object
                  spec:
                    description: The server that is wanted, and what its Node should carry.
                    properties:
                      lifecycleHooks:
                        description: Hooks that hold up the deletion of this Machine.
                        properties:
                          preDrain:
                            description: The Node is not drained while this list has entries.
                            items:
                              properties:
                                name:
                                  description: Unique in its list. May start with a domain and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preTerminate:
                            description: The server is not deleted while this list has entries.
                            items:
                              properties:
                                name:
                                  description: Unique in its list. May start with a domain and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        type: object
                      metadata:
                        description: Labels and annotations for the Node.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          generateName:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                          name:
                            type: string
                          namespace:
                            type: string
                          ownerReferences:
                            items:
                              description: >-
                                OwnerReference contains enough information to let you identify an owning
                                object. An owning object must be in the same namespace as the dependent, or be
                                cluster-scoped, so there is no namespace field.
                              properties:
                                apiVersion:
                                  description: API version of the referent.
                                  type: string
                                blockOwnerDeletion:
                                  description: >-
                                    If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                    owner cannot be deleted from the key-value store until this reference is removed. See
                                    https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                                  type: boolean
                                controller:
                                  description: If true, this reference points to the managing controller.
                                  type: boolean
                                kind:
                                  description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                                  type: string
                                name:
                                  description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                                  type: string
                                uid:
                                  description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              type: object
                              x-kubernetes-map-type: atomic
                            type: array
                            x-kubernetes-list-map-keys:
                            - uid
                            x-kubernetes-list-type: map
                        type: object
                      providerID:
                        description: Identifies the server. Written once, when the server is up or adopted.
                        type: string
                      providerSpec:
                        description: The server, in its cloud's terms.
                        properties:
                          value:
                            description: Its `kind` selects the cloud. `machinewright check` validates it.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      taints:
                        description: Taints for the Node.
                        items:
                          description: >-
                            The node this Taint is attached to has the "effect" on any pod that does not
                            tolerate the Taint.
                          properties:
                            effect:
                              description: >-
                                Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to a node.
                              type: string
                            timeAdded:
                              description: >-
                                TimeAdded represents the time at which the taint was added. It is only written
                                for NoExecute taints.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                type: object
            type: object
          status:
            default:
              observedGeneration: -1
            description: How far the members are.
            properties:
              availableReplicas:
                description: Members whose Node has been ready for minReadySeconds.
                format: int32
                type: integer
              conditions:
                description: Why the set is short, and how far a rolling replacement is.
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      description: When the status or its cause last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: >-
                        The generation that was observed. Only UpToDate and a NodePool's conditions
                        give it.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in CamelCase.
                      type: string
                    severity:
                      description: "How much a False status matters: Error, Warning or Info."
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What was observed, in CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              errorMessage:
                description: What to change in the spec.
                type: string
              errorReason:
                description: Set while the spec cannot be acted on.
                type: string
              fullyLabeledReplicas:
                description: Members that carry every label of the template.
                format: int32
                type: integer
              labelSelector:
                description: The selector as a string, for the scale subresource.
                maxLength: 4096
                minLength: 1
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              readyReplicas:
                description: Members whose Node is ready.
                format: int32
                type: integer
              replicas:
                description: Members, without those being deleted.
                format: int32
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: machinehealthchecks.machine.openshift.io
spec:
  group: machine.openshift.io
  names:
    categories:
    - machinewright
    kind: MachineHealthCheck
    listKind: MachineHealthCheckList
    plural: machinehealthchecks
    shortNames:
    - mhc
    - mhcs
    singular: machinehealthcheck
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.maxUnhealthy
      name: MaxUnhealthy
      type: string
    - jsonPath: .status.expectedMachines
      name: ExpectedMachines
      type: integer
    - jsonPath: .status.currentHealthy
      name: CurrentHealthy
      type: integer
    - jsonPath: .status.conditions[?(@.type=="RemediationAllowed")].reason
      name: Reason
      type: string
    name: v1beta1
    schema:
      openAPIV3Schema:
        description: A MachineHealthCheck has unhealthy Machines replaced.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: Which Machines are watched, and what makes one unhealthy.
            properties:
              maxUnhealthy:
                anyOf:
                - type: integer
                - type: string
                default: 100%
                description: |-
                  Nothing is remediated while more Machines than this are not healthy. A number, or a
                  percentage of the selected Machines, rounded down.
                pattern: ^((100|[0-9]{1,2})%|[0-9]+)$
                x-kubernetes-int-or-string: true
              nodeStartupTimeout:
                default: 10m
                description: How long a Machine may be without a Node. "0" means for ever.
                pattern: ^0|([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                type: string
              remediationTemplate:
                description: |-
                  With this, an unhealthy Machine is not deleted: an object is made from the template,
                  for another controller to act on.
                properties:
                  apiVersion:
                    description: API version of the referent.
                    type: string
                  fieldPath:
                    description: "If referring to a piece of an object instead of an entire object, this string should contain a valid JSON/Go field access statement, such as desiredState.manifest.containers[2]. For example, if the object reference is to a container within a pod, this would take on a value like: \"spec.containers{name}\" (where \"name\" refers to the name of the container that triggered the event) or if no container name is specified \"spec.containers[2]\" (container with index 2 in this pod). This syntax is chosen only to have some well-defined way of referencing a part of an object."
                    type: string
                  kind:
                    description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                    type: string
                  name:
                    description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#names"
                    type: string
                  namespace:
                    description: "Namespace of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/namespaces/"
                    type: string
                  resourceVersion:
                    description: "Specific resourceVersion to which this reference is made, if any. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#concurrency-control-and-consistency"
                    type: string
                  uid:
                    description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names/#uids"
                    type: string
                type: object
                x-kubernetes-map-type: atomic
              selector:
                description: Selects Machines of this namespace. An empty selector selects all of them.
                properties:
                  matchExpressions:
                    description: >-
                      matchExpressions is a list of label selector requirements. The requirements are
                      ANDed.
                    items:
                      description: >-
                        A label selector requirement is a selector that contains values, a key, and an
                        operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: >-
                            operator represents a key's relationship to a set of values. Valid operators
                            are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: >-
                            values is an array of string values. If the operator is In or NotIn, the values
                            array must be non-empty. If the operator is Exists or DoesNotExist, the values
                            array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                          x-kubernetes-list-type: atomic
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                    x-kubernetes-list-type: atomic
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: >-
                      matchLabels is a map of {key,value} pairs. A single {key,value} in the
                      matchLabels map is equivalent to an element of matchExpressions, whose key field is
                      "key", the operator is "In", and the values array contains only "value". The
                      requirements are ANDed.
                    type: object
                type: object
                x-kubernetes-map-type: atomic
              unhealthyConditions:
                description: Any one of these makes a Node unhealthy.
                items:
                  properties:
                    status:
                      description: True, False or Unknown.
                      minLength: 1
                      type: string
                    timeout:
                      description: How long the condition must have had that status, such as 300s or 1h30m.
                      pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                      type: string
                    type:
                      description: The type of a Node condition, such as Ready.
                      minLength: 1
                      type: string
                  type: object
                minItems: 1
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            description: The health of the selected Machines.
            properties:
              conditions:
                description: Whether remediation goes on, and if not, why.
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      description: When the status or its cause last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: >-
                        The generation that was observed. Only UpToDate and a NodePool's conditions
                        give it.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in CamelCase.
                      type: string
                    severity:
                      description: "How much a False status matters: Error, Warning or Info."
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What was observed, in CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              currentHealthy:
                description: Selected Machines that are healthy.
                minimum: 0.0
                type: integer
              expectedMachines:
                description: Selected Machines.
                minimum: 0.0
                type: integer
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              remediationsAllowed:
                description: How many more may become unhealthy before remediation stops.
                format: int32
                minimum: 0.0
                type: integer
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodepools.machinewright.io
spec:
  group: machinewright.io
  names:
    categories:
    - machinewright
    kind: NodePool
    listKind: NodePoolList
    plural: nodepools
    shortNames:
    - np
    singular: nodepool
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.replicas
      name: Desired
      type: integer
    - jsonPath: .status.replicas
      name: Machines
      type: integer
    - jsonPath: .status.readyReplicas
      name: Nodes
      type: integer
    - jsonPath: .spec.limits.nodes
      name: Limit
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.resources.cpu
      name: CPU
      priority: 1
      type: string
    - jsonPath: .status.resources.memory
      name: Memory
      priority: 1
      type: string
    - jsonPath: .spec.weight
      name: Weight
      priority: 1
      type: integer
    - jsonPath: .status.conditions[?(@.type=="UpToDate")].status
      name: Up-to-date
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].reason
      name: Reason
      type: string
    - jsonPath: .status.conditions[?(@.type=="Reconciling")].message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          A NodePool makes a MachineSet for each flavor and zone, and sizes them for
          pending pods.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the pool's servers look like, and how many there may be.
            properties:
              disruption:
                description: When Nodes are removed.
                properties:
                  budget:
                    anyOf:
                    - type: integer
                    - type: string
                    description: "How many Nodes may be going at once: a number, or a percentage rounded up. The default is 10%."
                    minimum: 0.0
                    pattern: ^[0-9]+%?$
                    x-kubernetes-int-or-string: true
                  consolidateAfter:
                    description: How long no pod must have come to a Node or left it. The default is 10m.
                    pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                  consolidationPolicy:
                    description: Which Nodes may go. The default is WhenEmpty.
                    enum:
                    - Never
                    - WhenEmpty
                    - WhenEmptyOrUnderutilized
                    type: string
                type: object
              flavors:
                description: The flavors to choose from. On CloudStack they are service offerings.
                properties:
                  cpu:
                    description: Bounds on the vCPUs of the flavors that the pattern matches.
                    properties:
                      max:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      min:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  memory:
                    description: Bounds on their memory.
                    properties:
                      max:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                      min:
                        anyOf:
                        - type: integer
                        - type: string
                        minimum: 0.0
                        pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                        x-kubernetes-int-or-string: true
                    type: object
                  names:
                    description: Names or IDs.
                    items:
                      maxLength: 255
                      minLength: 1
                      type: string
                    maxItems: 100
                    minItems: 1
                    type: array
                    x-kubernetes-list-type: set
                  overrides:
                    description: What the cloud does not tell about a flavor.
                    items:
                      properties:
                        cost:
                          description: In any unit. The default is vCPUs + GiB / 4 + 100 for each GPU.
                          format: double
                          minimum: 0.0
                          type: number
                        name:
                          description: The flavor's name or ID.
                          type: string
                        resources:
                          additionalProperties:
                            minimum: 0.0
                            pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                            x-kubernetes-int-or-string: true
                          description: Extended resources of its Nodes, such as amd.com/gpu.
                          type: object
                      required:
                      - name
                      type: object
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  pattern:
                    description: Matches whole names. A * stands for any text, but cannot stand alone.
                    maxLength: 255
                    pattern: "[^*]"
                    type: string
                type: object
                x-kubernetes-validations:
                - message: give either names or a pattern
                  rule: has(self.names) != has(self.pattern)
                - message: "cpu and memory narrow a pattern down: remove them, or give a pattern"
                  rule: has(self.pattern) || !has(self.cpu) && !has(self.memory)
              headroom:
                description: >-
                  Imaginary pods that must always fit on the pool's Nodes, so that real ones
                  start at once.
                properties:
                  count:
                    format: int32
                    maximum: 10000.0
                    minimum: 0.0
                    type: integer
                  requests:
                    additionalProperties:
                      minimum: 0.0
                      pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                      x-kubernetes-int-or-string: true
                    description: What each of them requests.
                    minProperties: 1
                    type: object
                required:
                - count
                - requests
                type: object
              limits:
                description: >-
                  The most that the pool's Machines may add up to, those that boot or depart
                  included.
                properties:
                  cpu:
                    anyOf:
                    - type: integer
                    - type: string
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  gpu:
                    anyOf:
                    - type: integer
                    - type: string
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  memory:
                    anyOf:
                    - type: integer
                    - type: string
                    minimum: 0.0
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                    x-kubernetes-int-or-string: true
                  nodes:
                    format: int32
                    minimum: 0.0
                    type: integer
                type: object
              maxPods:
                description: How many pods a Node takes, until a real one has reported. The default is 110.
                format: int32
                minimum: 0.0
                type: integer
              minNodes:
                description: The fewest Nodes to keep.
                format: int32
                minimum: 0.0
                type: integer
              replicas:
                description: A fixed size, spread over the zones. Pending pods are then ignored.
                format: int32
                minimum: 0.0
                type: integer
              reserved:
                additionalProperties:
                  minimum: 0.0
                  pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)([KMGTPE]i|[mkMGTPE]|[eE][-+]?[0-9]+)?$
                  x-kubernetes-int-or-string: true
                description: >-
                  What a Node keeps for itself, until a real one has reported. The default for
                  memory is 10%.
                type: object
              startupTaints:
                description: Taints that a new Node registers with, and that something else removes.
                items:
                  description: >-
                    The node this Taint is attached to has the "effect" on any pod that does not
                    tolerate the Taint.
                  properties:
                    effect:
                      description: >-
                        Required. The effect of the taint on pods that do not tolerate the taint. Valid
                        effects are NoSchedule, PreferNoSchedule and NoExecute.
                      type: string
                    key:
                      description: Required. The taint key to be applied to a node.
                      type: string
                    timeAdded:
                      description: >-
                        TimeAdded represents the time at which the taint was added. It is only written
                        for NoExecute taints.
                      format: date-time
                      type: string
                    value:
                      description: The taint value corresponding to the taint key.
                      type: string
                  required:
                  - effect
                  - key
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              template:
                description: What Machines are made from. Its provider spec has no flavor, zone or fallbacks.
                properties:
                  metadata:
                    description: Labels and annotations for each Machine.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      generateName:
                        type: string
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        type: string
                      namespace:
                        type: string
                      ownerReferences:
                        items:
                          description: >-
                            OwnerReference contains enough information to let you identify an owning
                            object. An owning object must be in the same namespace as the dependent, or be
                            cluster-scoped, so there is no namespace field.
                          properties:
                            apiVersion:
                              description: API version of the referent.
                              type: string
                            blockOwnerDeletion:
                              description: >-
                                If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                owner cannot be deleted from the key-value store until this reference is removed. See
                                https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                              type: boolean
                            controller:
                              description: If true, this reference points to the managing controller.
                              type: boolean
                            kind:
                              description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                              type: string
                            name:
                              description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                              type: string
                            uid:
                              description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                              type: string
                          required:
                          - apiVersion
                          - kind
                          - name
                          - uid
                          type: object
                          x-kubernetes-map-type: atomic
                        type: array
                        x-kubernetes-list-map-keys:
                        - uid
                        x-kubernetes-list-type: map
                    type: object
                  spec:
                    description: The server that is wanted, and what its Node should carry.
                    properties:
                      lifecycleHooks:
                        description: Hooks that hold up the deletion of this Machine.
                        properties:
                          preDrain:
                            description: The Node is not drained while this list has entries.
                            items:
                              properties:
                                name:
                                  description: Unique in its list. May start with a domain and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                          preTerminate:
                            description: The server is not deleted while this list has entries.
                            items:
                              properties:
                                name:
                                  description: Unique in its list. May start with a domain and a slash.
                                  maxLength: 256
                                  minLength: 3
                                  pattern: >-
                                    ^([a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*/)?(([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9])$
                                  type: string
                                owner:
                                  description: Who will remove the hook.
                                  maxLength: 512
                                  minLength: 3
                                  type: string
                              required:
                              - name
                              - owner
                              type: object
                            type: array
                            x-kubernetes-list-map-keys:
                            - name
                            x-kubernetes-list-type: map
                        type: object
                      metadata:
                        description: Labels and annotations for the Node.
                        properties:
                          annotations:
                            additionalProperties:
                              type: string
                            type: object
                          generateName:
                            type: string
                          labels:
                            additionalProperties:
                              type: string
                            type: object
                          name:
                            type: string
                          namespace:
                            type: string
                          ownerReferences:
                            items:
                              description: >-
                                OwnerReference contains enough information to let you identify an owning
                                object. An owning object must be in the same namespace as the dependent, or be
                                cluster-scoped, so there is no namespace field.
                              properties:
                                apiVersion:
                                  description: API version of the referent.
                                  type: string
                                blockOwnerDeletion:
                                  description: >-
                                    If true, AND if the owner has the "foregroundDeletion" finalizer, then the
                                    owner cannot be deleted from the key-value store until this reference is removed. See
                                    https://kubernetes.io/docs/concepts/architecture/garbage-collection/#foreground-deletion for how the garbage collector interacts with this field and enforces the foreground deletion. Defaults to false. To set this field, a user needs "delete" permission of the owner, otherwise 422 (Unprocessable Entity) will be returned.
                                  type: boolean
                                controller:
                                  description: If true, this reference points to the managing controller.
                                  type: boolean
                                kind:
                                  description: "Kind of the referent. More info: https://git.k8s.io/community/contributors/devel/sig-architecture/api-conventions.md#types-kinds"
                                  type: string
                                name:
                                  description: "Name of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#names"
                                  type: string
                                uid:
                                  description: "UID of the referent. More info: https://kubernetes.io/docs/concepts/overview/working-with-objects/names#uids"
                                  type: string
                              required:
                              - apiVersion
                              - kind
                              - name
                              - uid
                              type: object
                              x-kubernetes-map-type: atomic
                            type: array
                            x-kubernetes-list-map-keys:
                            - uid
                            x-kubernetes-list-type: map
                        type: object
                      providerID:
                        description: Identifies the server. Written once, when the server is up or adopted.
                        type: string
                      providerSpec:
                        description: The server, in its cloud's terms.
                        properties:
                          value:
                            description: Its `kind` selects the cloud. `machinewright check` validates it.
                            type: object
                            x-kubernetes-preserve-unknown-fields: true
                        type: object
                      taints:
                        description: Taints for the Node.
                        items:
                          description: >-
                            The node this Taint is attached to has the "effect" on any pod that does not
                            tolerate the Taint.
                          properties:
                            effect:
                              description: >-
                                Required. The effect of the taint on pods that do not tolerate the taint. Valid
                                effects are NoSchedule, PreferNoSchedule and NoExecute.
                              type: string
                            key:
                              description: Required. The taint key to be applied to a node.
                              type: string
                            timeAdded:
                              description: >-
                                TimeAdded represents the time at which the taint was added. It is only written
                                for NoExecute taints.
                              format: date-time
                              type: string
                            value:
                              description: The taint value corresponding to the taint key.
                              type: string
                          required:
                          - effect
                          - key
                          type: object
                        type: array
                        x-kubernetes-list-type: atomic
                    type: object
                type: object
              update:
                description: >-
                  How Machines are brought in line with the template. Numbers count over the
                  whole pool.
                properties:
                  imageUpdates:
                    description: >-
                      Whether a newer image counts as a change of the template. The default is
                      NewMachinesOnly.
                    enum:
                    - NewMachinesOnly
                    - Replace
                    type: string
                  maxAge:
                    description: Machines of this age are replaced. It must be at least 1h.
                    pattern: ^([0-9]+(\.[0-9]+)?(ns|us|µs|ms|s|m|h))+$
                    type: string
                  maxSurge:
                    anyOf:
                    - type: integer
                    - type: string
                    description: "How many extra servers there may be: a number, or a percentage rounded up. The default is 1."
                    minimum: 0.0
                    pattern: ^[0-9]+%?$
                    x-kubernetes-int-or-string: true
                  maxUnavailable:
                    anyOf:
                    - type: integer
                    - type: string
                    description: |-
                      How many Machines may go before their successor exists: a number, or a percentage rounded
                      down. The default is 0, or 1 for Rebuild.
                    minimum: 0.0
                    pattern: ^[0-9]+%?$
                    x-kubernetes-int-or-string: true
                  minReadySeconds:
                    description: How long a new Node must have been ready before it replaces another.
                    format: int32
                    minimum: 0.0
                    type: integer
                  paused:
                    description: Nothing new starts.
                    type: boolean
                  strategy:
                    description: The default is RollingUpdate.
                    enum:
                    - RollingUpdate
                    - Rebuild
                    - InPlaceOnly
                    type: string
                  window:
                    description: "When a step may start: five cron fields, a duration and a time zone."
                    type: string
                type: object
              weight:
                description: Heavier pools are tried first.
                format: int32
                type: integer
              zones:
                description: The zones to spread over. Without any, the cloud chooses.
                items:
                  properties:
                    name:
                      description: The compute zone.
                      maxLength: 255
                      minLength: 1
                      type: string
                    networks:
                      description: Replaces the provider spec's networks.
                      items:
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                      type: array
                      x-kubernetes-list-type: atomic
                    volumeZone:
                      description: The zone of the volumes that a server in this zone is made with.
                      type: string
                  required:
                  - name
                  type: object
                maxItems: 32
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
            required:
            - flavors
            - template
            type: object
            x-kubernetes-validations:
            - message: set limits.nodes, or replicas for a pool of a fixed size
              rule: has(self.replicas) || has(self.limits) && has(self.limits.nodes)
            - message: "a pool with replicas ignores pods: remove minNodes and headroom, or replicas"
              rule: "!has(self.replicas) || !has(self.minNodes) && !has(self.headroom)"
            - message: minNodes must not exceed limits.nodes
              rule: "!has(self.minNodes) || !has(self.limits) || !has(self.limits.nodes) || self.minNodes <= self.limits.nodes"
          status:
            default:
              observedGeneration: -1
            description: What the pool has, and what it can have.
            properties:
              conditions:
                description: Ready, NodesReady, OfferingsAvailable and UpToDate.
                items:
                  description: One observation about an object.
                  properties:
                    lastTransitionTime:
                      description: When the status or its cause last changed.
                      format: date-time
                      type: string
                    message:
                      description: The cause, for people.
                      type: string
                    observedGeneration:
                      description: >-
                        The generation that was observed. Only UpToDate and a NodePool's conditions
                        give it.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, in CamelCase.
                      type: string
                    severity:
                      description: "How much a False status matters: Error, Warning or Info."
                      type: string
                    status:
                      description: True, False or Unknown.
                      type: string
                    type:
                      description: What was observed, in CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              labelSelector:
                description: Selects the pool's sets and Nodes, for the scale subresource.
                type: string
              observedGeneration:
                description: The generation that this status describes.
                format: int64
                type: integer
              offerings:
                description: Each flavor in each zone.
                items:
                  properties:
                    flavor:
                      type: string
                    message:
                      description: Why it cannot be had, and until when.
                      type: string
                    replicas:
                      description: Machines that its sets ask for.
                      format: int32
                      type: integer
                    state:
                      description: Available, Barred, OutOfQuota, Broken or NotOffered.
                      type: string
                    zone:
                      type: string
                  type: object
                type: array
                x-kubernetes-list-type: atomic
              readyReplicas:
                description: Machines whose Node takes pods.
                format: int32
                type: integer
              replicas:
                description: Machines that the pool's sets ask for.
                format: int32
                type: integer
              resources:
                additionalProperties:
                  type: string
                description: "What counts against the limits: nodes, cpu, memory and gpu."
                type: object
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: "the name becomes a label: shorten it to 63 characters"
          rule: self.metadata.name.size() <= 63
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.labelSelector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
