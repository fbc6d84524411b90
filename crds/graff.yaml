---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: graffswitches.graff.dev
spec:
  group: graff.dev
  names:
    categories:
    - graff
    kind: GraffSwitch
    plural: graffswitches
    shortNames:
    - gsw
    singular: graffswitch
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.mode
      name: Mode
      type: string
    - jsonPath: .status.compared
      name: Compared
      type: integer
    - jsonPath: .status.mismatched
      name: Mismatched
      type: integer
    - jsonPath: .status.sync.phase
      name: Sync
      type: string
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Moves traffic from an old HTTP service to its rewrite, on evidence.
        properties:
          spec:
            description: A proxy that compares an old and a new HTTP service on live traffic, moves routes from one to the other, and releases each revision of the new one through one canary pod.
            properties:
              candidate:
                description: The new service.
                properties:
                  caBundle:
                    description: PEM certificates to trust for an https url, in place of the public roots.
                    maxLength: 65536
                    type: string
                  host:
                    description: Replaces the client's Host header, which is otherwise passed on.
                    maxLength: 260
                    minLength: 1
                    type: string
                  http2:
                    description: Speak HTTP/2 for every request. gRPC always does.
                    type: boolean
                  service:
                    description: A Service in this namespace.
                    properties:
                      name:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Service in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      port:
                        default: 80
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - name
                    type: object
                  url:
                    description: http:// or https://, a host, and optionally a port and a path prefix.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be http:// or https://, a host, and optionally a port and a path
                      rule: self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')
                  workload:
                    description: Pods that Graff runs. A changed template goes out through one canary pod.
                    properties:
                      port:
                        default: 8080
                        description: The port that the pods serve HTTP on.
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                      replicas:
                        default: 1
                        description: Stable pods. An HPA may set this through the scale subresource.
                        format: int32
                        maximum: 10000.0
                        minimum: 0.0
                        type: integer
                      template:
                        description: A pod template, as in a Deployment.
                        type: object
                        x-kubernetes-preserve-unknown-fields: true
                    required:
                    - template
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs exactly one of service, url and workload
                  rule: '[has(self.service), has(self.url), has(self.workload)].filter(x, x).size() == 1'
              compare:
                default:
                  askLegacyTwice: false
                  deadline: 250ms
                  maxBodySize: 4194304
                  maxInFlight: 256
                  sampleRate: 1.0
                description: How answers are compared, on every route.
                properties:
                  askLegacyTwice:
                    default: false
                    description: Lets a read that differed go to legacy again, at most once a second for each route and pod, to find fields that differ from themselves.
                    type: boolean
                  deadline:
                    default: 250ms
                    description: How long a client waits for the candidate after legacy has answered.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be from 1ms to 1m
                      rule: duration(self) >= duration('1ms') && duration(self) <= duration('1m')
                  ignore:
                    description: JSONPaths (RFC 9535) of values that may differ or be missing.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 100
                    type: array
                  ignoreHeaders:
                    description: Response headers that may differ or be missing.
                    items:
                      maxLength: 128
                      minLength: 1
                      type: string
                    maxItems: 100
                    type: array
                  maxBodySize:
                    default: 4194304
                    description: Larger bodies, before or after decoding, pass through uncompared.
                    maxLength: 16
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: must be a size such as 512Ki or 4Mi, from 1 byte to 32Mi
                      rule: string(self).matches('^[0-9]+([.][0-9]+)?(Ki|Mi|k|M)?$') && !quantity(string(self)).isLessThan(quantity('1')) && !quantity(string(self)).isGreaterThan(quantity('32Mi'))
                  maxInFlight:
                    default: 256
                    description: Copies that one proxy pod has in flight. Requests beyond that are not compared.
                    format: int32
                    maximum: 10000.0
                    minimum: 1.0
                    type: integer
                  nullIsAbsent:
                    description: JSONPaths of fields where null equals absent.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 100
                    type: array
                  sampleRate:
                    default: 1.0
                    description: The share of reads that is copied.
                    format: double
                    maximum: 1.0
                    minimum: 0.0
                    type: number
                  tolerance:
                    description: Numbers that may differ a little.
                    items:
                      properties:
                        absolute:
                          description: The largest difference.
                          format: double
                          minimum: 0.0
                          type: number
                        path:
                          description: The JSONPath of the numbers.
                          maxLength: 256
                          type: string
                        relative:
                          description: The largest difference, as a share of legacy's number.
                          format: double
                          maximum: 1.0
                          minimum: 0.0
                          type: number
                      required:
                      - path
                      type: object
                      x-kubernetes-validations:
                      - message: needs absolute or relative
                        rule: has(self.absolute) || has(self.relative)
                    maxItems: 100
                    type: array
                  unordered:
                    description: JSONPaths of arrays whose order doesn't count.
                    items:
                      maxLength: 256
                      type: string
                    maxItems: 100
                    type: array
                type: object
              deletionPolicy:
                default: HandOver
                description: HandOver points the Service at the side that serves and leaves it. Delete removes everything.
                enum:
                - HandOver
                - Delete
                type: string
              expose:
                description: Makes an Ingress, or with `gateway` an HTTPRoute.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: For the Ingress or the HTTPRoute.
                    maxProperties: 32
                    type: object
                  gateway:
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: 'Default: this one.'
                        maxLength: 63
                        minLength: 1
                        type: string
                      sectionName:
                        description: 'One listener. Default: all that fit.'
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  host:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a host name in lower case, without scheme or port
                      rule: self.matches('^([*][.])?[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  ingressClassName:
                    description: 'Default: the cluster''s default class.'
                    maxLength: 253
                    minLength: 1
                    type: string
                  tls:
                    properties:
                      secretName:
                        description: A kubernetes.io/tls Secret in this namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                required:
                - host
                type: object
                x-kubernetes-validations:
                - fieldPath: .gateway
                  message: 'excludes ingressClassName and tls: a Gateway''s listener holds its own certificate'
                  rule: '!has(self.gateway) || !(has(self.ingressClassName) || has(self.tls))'
              gate:
                default:
                  approval: Automatic
                  confidence: 0.95
                  errorMargin: 0.001
                  maxErrorRate: 0.05
                  maxMismatchRate: 0.001
                  onInconclusive: Hold
                description: How much evidence a verdict needs, and what follows from it.
                properties:
                  approval:
                    default: Automatic
                    description: Manual waits at a Pass for `graff promote`.
                    enum:
                    - Automatic
                    - Manual
                    type: string
                  confidence:
                    default: 0.95
                    description: One minus the risk of a wrong verdict.
                    format: double
                    maximum: 0.999999
                    minimum: 0.5
                    type: number
                  errorMargin:
                    default: 0.001
                    description: How far a canary's error rate may exceed 1.5 times stable's. A Pass takes about 4.5 × (replicas + 1) / errorMargin requests.
                    format: double
                    maximum: 0.5
                    minimum: 0.00001
                    type: number
                  maxDuration:
                    description: After this without a verdict, onInconclusive applies. Default 1h.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                  maxErrorRate:
                    default: 0.05
                    description: No canary passes while it fails more than this share of requests, whatever the stable pods do.
                    format: double
                    maximum: 1.0
                    minimum: 0.0001
                    type: number
                  maxMismatchRate:
                    default: 0.001
                    description: The share of answers that may differ. A Pass takes about 4 / maxMismatchRate samples.
                    format: double
                    maximum: 0.5
                    minimum: 1e-6
                    type: number
                  minDuration:
                    description: 'No Pass comes sooner than this. Default: 2m for requests, and 10m for a step of devices.'
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                  onInconclusive:
                    default: Hold
                    description: What happens to a canary that has no verdict after maxDuration.
                    enum:
                    - Hold
                    - Advance
                    - RollBack
                    type: string
                  parity:
                    description: 'Report shows a canary''s differences without failing it. Default: Enforce, or Report without legacy.'
                    enum:
                    - Enforce
                    - Report
                    type: string
                type: object
                x-kubernetes-validations:
                - fieldPath: .maxDuration
                  message: must be at least minDuration
                  rule: '!has(self.minDuration) || !has(self.maxDuration) || duration(self.minDuration) <= duration(self.maxDuration)'
              legacy:
                description: 'The old service. Drop it once it is retired: a canary is then compared with the stable pods.'
                properties:
                  caBundle:
                    description: PEM certificates to trust for an https url, in place of the public roots.
                    maxLength: 65536
                    type: string
                  host:
                    description: Replaces the client's Host header, which is otherwise passed on.
                    maxLength: 260
                    minLength: 1
                    type: string
                  http2:
                    description: Speak HTTP/2 for every request. gRPC always does.
                    type: boolean
                  service:
                    description: A Service in this namespace.
                    properties:
                      name:
                        maxLength: 63
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Service in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9]*[a-z0-9])?$')
                      port:
                        default: 80
                        format: int32
                        maximum: 65535.0
                        minimum: 1.0
                        type: integer
                    required:
                    - name
                    type: object
                  url:
                    description: http:// or https://, a host, and optionally a port and a path prefix.
                    maxLength: 2048
                    type: string
                    x-kubernetes-validations:
                    - message: must be http:// or https://, a host, and optionally a port and a path
                      rule: self.matches('^https?://[^/?#@ ]+(/[^?# ]*)?$')
                type: object
                x-kubernetes-validations:
                - message: needs exactly one of service and url
                  rule: has(self.service) != has(self.url)
              mode:
                description: 'For requests that no route matches, and routes that name none. Legacy (or 0): legacy answers. Shadow: legacy answers at once, and the comparison happens behind it. Compare (or 1): the candidate answers if both agree, else legacy. Candidate (or 2): the candidate answers. Auto: each route goes through those three on its own evidence, and back; here it also turns on the discovery of endpoints. Writes move only in Candidate. Default: Legacy, or Candidate without legacy.'
                maxLength: 16
                x-kubernetes-int-or-string: true
                x-kubernetes-validations:
                - message: must be Legacy (or 0), Shadow, Compare (or 1), Candidate (or 2) or Auto
                  rule: string(self) in ['Legacy', 'Shadow', 'Compare', 'Candidate', 'Auto', '0', '1', '2']
              probes:
                description: 'The parity check after each publish: of a canary before it takes live traffic, and of a candidate.service when the pods behind it change revision.'
                items:
                  properties:
                    body:
                      maxLength: 65536
                      type: string
                    headers:
                      additionalProperties:
                        maxLength: 8192
                        type: string
                      maxProperties: 32
                      type: object
                    headersFrom:
                      description: A Secret whose keys and values are further headers.
                      properties:
                        secretRef:
                          properties:
                            name:
                              description: A Secret in this namespace.
                              maxLength: 253
                              type: string
                              x-kubernetes-validations:
                              - message: must be the name of a Secret in this namespace
                                rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                          required:
                          - name
                          type: object
                      required:
                      - secretRef
                      type: object
                    method:
                      description: 'Default: GET. A probe reaches each side, and may be repeated.'
                      maxLength: 24
                      minLength: 1
                      type: string
                    path:
                      description: A path, with any query.
                      maxLength: 2048
                      type: string
                      x-kubernetes-validations:
                      - message: must start with /
                        rule: self.startsWith('/')
                  required:
                  - path
                  type: object
                maxItems: 100
                type: array
              replicas:
                default: 2
                description: Pods of the proxy.
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
              routes:
                description: The first match wins.
                items:
                  properties:
                    compare:
                      description: Adds to spec.compare.
                      properties:
                        ignore:
                          description: JSONPaths (RFC 9535) of values that may differ or be missing.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 100
                          type: array
                        ignoreHeaders:
                          description: Response headers that may differ or be missing.
                          items:
                            maxLength: 128
                            minLength: 1
                            type: string
                          maxItems: 100
                          type: array
                        nullIsAbsent:
                          description: JSONPaths of fields where null equals absent.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 100
                          type: array
                        tolerance:
                          description: Numbers that may differ a little.
                          items:
                            properties:
                              absolute:
                                description: The largest difference.
                                format: double
                                minimum: 0.0
                                type: number
                              path:
                                description: The JSONPath of the numbers.
                                maxLength: 256
                                type: string
                              relative:
                                description: The largest difference, as a share of legacy's number.
                                format: double
                                maximum: 1.0
                                minimum: 0.0
                                type: number
                            required:
                            - path
                            type: object
                            x-kubernetes-validations:
                            - message: needs absolute or relative
                              rule: has(self.absolute) || has(self.relative)
                          maxItems: 100
                          type: array
                        unordered:
                          description: JSONPaths of arrays whose order doesn't count.
                          items:
                            maxLength: 256
                            type: string
                          maxItems: 100
                          type: array
                      type: object
                    match:
                      properties:
                        methods:
                          description: 'Default: all. GET includes HEAD.'
                          items:
                            maxLength: 24
                            minLength: 1
                            type: string
                          maxItems: 16
                          type: array
                        path:
                          description: Such as /api/projects/{id}. {name} takes one segment, and a last {*name} takes the rest.
                          maxLength: 512
                          type: string
                          x-kubernetes-validations:
                          - message: must start with /
                            rule: self.startsWith('/')
                      required:
                      - path
                      type: object
                    mode:
                      description: 'Default: spec.mode.'
                      maxLength: 16
                      x-kubernetes-int-or-string: true
                      x-kubernetes-validations:
                      - message: must be Legacy (or 0), Shadow, Compare (or 1), Candidate (or 2) or Auto
                        rule: string(self) in ['Legacy', 'Shadow', 'Compare', 'Candidate', 'Auto', '0', '1', '2']
                    name:
                      description: Its name in status and metrics.
                      maxLength: 63
                      minLength: 1
                      type: string
                      x-kubernetes-validations:
                      - message: default names the requests that no route matches
                        rule: self != 'default'
                    readOnly:
                      description: 'Whether its requests may be sent to both sides. Default: GET, HEAD and OPTIONS may.'
                      type: boolean
                  required:
                  - match
                  - name
                  type: object
                maxItems: 500
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
              suspend:
                description: Takes up no other edit, and promotes nothing. What fails is still rolled back.
                type: boolean
              sync:
                description: While it is set, writes stay on legacy in every mode, until sync.moveWrites moves them.
                properties:
                  collections:
                    description: 'Default: all, each into a table of its name.'
                    items:
                      properties:
                        adopt:
                          description: Lets Graff alter a table that it did not make, and delete the rows that are no document's.
                          type: boolean
                        exclude:
                          type: boolean
                        fields:
                          items:
                            description: A top-level field.
                            properties:
                              column:
                                description: 'Default: the field''s name.'
                                maxLength: 64
                                minLength: 1
                                type: string
                              exclude:
                                description: It never reaches the target.
                                type: boolean
                              name:
                                maxLength: 1024
                                type: string
                              type:
                                description: 'A MySQL type, such as VARCHAR(64) or DECIMAL(12,2). Default: what holds most of its values.'
                                maxLength: 32
                                type: string
                            required:
                            - name
                            type: object
                          maxItems: 500
                          type: array
                          x-kubernetes-list-map-keys:
                          - name
                          x-kubernetes-list-type: map
                        name:
                          maxLength: 255
                          minLength: 1
                          type: string
                        table:
                          description: 'Default: the collection''s name.'
                          maxLength: 64
                          minLength: 1
                          type: string
                      required:
                      - name
                      type: object
                    maxItems: 500
                    type: array
                    x-kubernetes-list-map-keys:
                    - name
                    x-kubernetes-list-type: map
                  hooks:
                    description: Follow messages from the old service, for a server without change streams.
                    properties:
                      rabbitmq:
                        description: Take messages from a RabbitMQ queue.
                        properties:
                          caBundle:
                            description: PEM certificates to trust for amqps, beside the public roots.
                            maxLength: 65536
                            type: string
                          queue:
                            description: It is made if it is absent.
                            maxLength: 200
                            minLength: 1
                            type: string
                          url:
                            description: amqp[s]://USER:PASSWORD@HOST:PORT/VHOST
                            properties:
                              secretKeyRef:
                                properties:
                                  key:
                                    maxLength: 253
                                    minLength: 1
                                    type: string
                                  name:
                                    description: A Secret in this namespace.
                                    maxLength: 253
                                    type: string
                                    x-kubernetes-validations:
                                    - message: must be the name of a Secret in this namespace
                                      rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                                required:
                                - key
                                - name
                                type: object
                            required:
                            - secretKeyRef
                            type: object
                        required:
                        - queue
                        - url
                        type: object
                      token:
                        description: Take messages over HTTP, each with this bearer token.
                        properties:
                          secretKeyRef:
                            properties:
                              key:
                                maxLength: 253
                                minLength: 1
                                type: string
                              name:
                                description: A Secret in this namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of a Secret in this namespace
                                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                            required:
                            - key
                            - name
                            type: object
                        required:
                        - secretKeyRef
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - message: needs token, rabbitmq or both
                      rule: has(self.token) || has(self.rabbitmq)
                  maxDocumentsPerSecond:
                    description: 'Spares the source during the copy and verification. Default: no limit.'
                    format: uint32
                    maximum: 100000000.0
                    minimum: 1.0
                    type: integer
                  maxHold:
                    default: 10s
                    description: How long the cut-over may hold writes before it gives up, and tries again later.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                  maxLag:
                    default: 5s
                    description: Above this no route moves forward, and above three times this all go back. A client's reads stay on legacy for as long after its write.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be from 1s to 1m
                      rule: duration(self) >= duration('1s') && duration(self) <= duration('1m')
                  moveWrites:
                    default: false
                    description: The cut-over. Once the sync is verified, all requests go to the candidate, and never back.
                    type: boolean
                  otherCollections:
                    description: 'Also take the collections that are not listed. Default: only if every listed one is excluded.'
                    type: boolean
                  parallel:
                    default: 4
                    description: How many parts of the copy run at once.
                    format: int32
                    maximum: 16.0
                    minimum: 1.0
                    type: integer
                  source:
                    description: A mongodb:// or mongodb+srv:// URL that names the database.
                    properties:
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                  target:
                    description: mysql://USER:PASSWORD@HOST:PORT/DATABASE. The database must exist.
                    properties:
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                  verifyEvery:
                    default: 21600s
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                    - message: must be at least 1s
                      rule: duration(self) >= duration('1s')
                required:
                - source
                - target
                type: object
            required:
            - candidate
            type: object
            x-kubernetes-validations:
            - fieldPath: .sync
              message: needs legacy; after the cut-over, remove both
              rule: has(self.legacy) || !has(self.sync)
            - fieldPath: .mode
              message: must be Candidate when there is no legacy
              rule: has(self.legacy) || !has(self.mode) || string(self.mode) in ['Candidate', '2']
            - fieldPath: .routes
              message: every mode must be Candidate when there is no legacy
              rule: has(self.legacy) || !has(self.routes) || self.routes.all(r, !has(r.mode) || string(r.mode) in ['Candidate', '2'])
          status:
            default:
              observedGeneration: -1
            properties:
              canary:
                description: What the running or the last canary did.
                properties:
                  compared:
                    description: Includes mismatches, and never skipped requests.
                    format: int64
                    type: integer
                  differences:
                    description: The commonest first.
                    items:
                      properties:
                        count:
                          format: int64
                          type: integer
                        harmless:
                          description: A header that only the candidate sends, and that is no mismatch.
                          type: boolean
                        path:
                          description: A JSONPath, status, body, header:NAME, timeout or unreachable.
                          type: string
                      required:
                      - count
                      - path
                      type: object
                    type: array
                  distinctUrls:
                    description: 'How many different URLs were compared: exact up to 31, an estimate beyond.'
                    format: int64
                    type: integer
                  errors:
                    format: int64
                    type: integer
                  inherited:
                    description: Sampled mismatches that don't count, because the stable pods differ there too.
                    format: int64
                    type: integer
                  mismatched:
                    format: int64
                    type: integer
                  probes:
                    description: The probes whose answers were not equal.
                    items:
                      type: string
                    type: array
                  requests:
                    format: int64
                    type: integer
                  revision:
                    type: string
                  skipped:
                    format: int64
                    type: integer
                  skippedByReason:
                    additionalProperties:
                      format: int64
                      type: integer
                    type: object
                  stableErrors:
                    format: int64
                    type: integer
                  stableRequests:
                    description: Over the same time.
                    format: int64
                    type: integer
                required:
                - compared
                - distinctUrls
                - errors
                - inherited
                - mismatched
                - requests
                - revision
                - skipped
                - stableErrors
                - stableRequests
                type: object
              compared:
                description: The sum over all routes.
                format: int64
                type: integer
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              history:
                description: How the last ten revisions of candidate.workload ended, the latest first.
                items:
                  description: How one revision's rollout ended.
                  properties:
                    message:
                      type: string
                    outcome:
                      enum:
                      - Promoted
                      - RolledBack
                      - Superseded
                      type: string
                    reason:
                      type: string
                    revision:
                      type: string
                    time:
                      description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                      format: date-time
                      type: string
                  required:
                  - message
                  - outcome
                  - reason
                  - revision
                  - time
                  type: object
                type: array
              ledger:
                description: The operator's own record, from which another leader carries on. Its format is private.
                type: string
              mismatched:
                description: The sum over all routes.
                format: int64
                type: integer
              mode:
                description: The mode of all routes; Mixed; or Auto, with how many of its routes are on the candidate.
                type: string
              observedGeneration:
                description: The generation that this status describes; -1 until there is one.
                format: int64
                type: integer
              proxy:
                description: The release of the proxy's own pods.
                properties:
                  message:
                    description: The evidence, or what is still missing.
                    type: string
                  phase:
                    enum:
                    - Progressing
                    - Paused
                    - Stable
                    - RolledBack
                    type: string
                  reason:
                    type: string
                  revision:
                    description: The revision that the spec asks for. Decisions name it.
                    type: string
                  stableRevision:
                    description: The revision that the stable pods run, or are changing to.
                    type: string
                  verdict:
                    description: The verdict on `revision`, if it had a canary.
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - message
                - phase
                - reason
                - revision
                - stableRevision
                type: object
              publish:
                description: The probes of the revision behind candidate.service.
                properties:
                  probes:
                    description: The probes that failed.
                    items:
                      type: string
                    type: array
                  revision:
                    description: A fingerprint of what the ready pods run.
                    type: string
                  verdict:
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - revision
                - verdict
                type: object
              replicas:
                description: Stable pods of candidate.workload, for the scale subresource.
                format: int32
                type: integer
              rollout:
                description: The release of candidate.workload.
                properties:
                  message:
                    description: The evidence, or what is still missing.
                    type: string
                  phase:
                    enum:
                    - Progressing
                    - Paused
                    - Stable
                    - RolledBack
                    type: string
                  reason:
                    type: string
                  revision:
                    description: The revision that the spec asks for. Decisions name it.
                    type: string
                  stableRevision:
                    description: The revision that the stable pods run, or are changing to.
                    type: string
                  verdict:
                    description: The verdict on `revision`, if it had a canary.
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - message
                - phase
                - reason
                - revision
                - stableRevision
                type: object
              routes:
                items:
                  properties:
                    auto:
                      description: Present while the route is in Auto.
                      properties:
                        awaitingApproval:
                          type: boolean
                        setback:
                          description: Why it last went back to Shadow.
                          type: string
                        waitingFor:
                          description: What its next step takes.
                          type: string
                      type: object
                    compared:
                      description: Includes mismatches, and never skipped requests.
                      format: int64
                      type: integer
                    differences:
                      description: The commonest first.
                      items:
                        properties:
                          count:
                            format: int64
                            type: integer
                          harmless:
                            description: A header that only the candidate sends, and that is no mismatch.
                            type: boolean
                          path:
                            description: A JSONPath, status, body, header:NAME, timeout or unreachable.
                            type: string
                        required:
                        - count
                        - path
                        type: object
                      type: array
                    distinctUrls:
                      description: 'How many different URLs were compared: exact up to 31, an estimate beyond.'
                      format: int64
                      type: integer
                    mismatched:
                      format: int64
                      type: integer
                    mode:
                      description: The mode in force.
                      type: string
                    name:
                      type: string
                    samplesNeeded:
                      description: Equal answers that a Pass still takes. About 25 a second count.
                      format: int64
                      type: integer
                    skipped:
                      format: int64
                      type: integer
                    skippedByReason:
                      additionalProperties:
                        format: int64
                        type: integer
                      type: object
                    suggestedRules:
                      description: Fields that look like noise, ready to paste under `compare`. Graff never applies them.
                      properties:
                        ignore:
                          items:
                            type: string
                          type: array
                        ignoreHeaders:
                          items:
                            type: string
                          type: array
                      type: object
                    verdict:
                      description: Whether the mismatch rate is under gate.maxMismatchRate.
                      enum:
                      - Pass
                      - Fail
                      - Inconclusive
                      type: string
                  required:
                  - compared
                  - distinctUrls
                  - mismatched
                  - mode
                  - name
                  - skipped
                  - verdict
                  type: object
                type: array
              selector:
                description: Selects those pods.
                type: string
              suggestedRoutes:
                description: Routes such as `GET /articles/{slug}` that would group many paths. Graff never applies them.
                items:
                  type: string
                type: array
              sync:
                properties:
                  collections:
                    description: Up to 100, those with findings first.
                    items:
                      properties:
                        different:
                          properties:
                            count:
                              format: int64
                              type: integer
                            ids:
                              description: The first ten.
                              items:
                                type: string
                              type: array
                          required:
                          - count
                          - ids
                          type: object
                        extra:
                          properties:
                            count:
                              format: int64
                              type: integer
                            ids:
                              description: The first ten.
                              items:
                                type: string
                              type: array
                          required:
                          - count
                          - ids
                          type: object
                        indexes:
                          description: Indexes that MySQL does not have as MongoDB does.
                          items:
                            type: string
                          type: array
                        missing:
                          description: The rows that it found, and repaired.
                          properties:
                            count:
                              format: int64
                              type: integer
                            ids:
                              description: The first ten.
                              items:
                                type: string
                              type: array
                          required:
                          - count
                          - ids
                          type: object
                        name:
                          default: ''
                          type: string
                        overflow:
                          description: The rows with a value in _overflow, by its field and type.
                          items:
                            properties:
                              count:
                                format: int64
                                type: integer
                              field:
                                type: string
                              type:
                                type: string
                            required:
                            - count
                            - field
                            - type
                            type: object
                          type: array
                        source:
                          description: At the last verification.
                          properties:
                            checksum:
                              type: string
                            count:
                              format: int64
                              type: integer
                            newest:
                              description: The highest id.
                              type: string
                          required:
                          - checksum
                          - count
                          - newest
                          type: object
                        table:
                          default: ''
                          type: string
                        target:
                          properties:
                            checksum:
                              type: string
                            count:
                              format: int64
                              type: integer
                            newest:
                              description: The highest id.
                              type: string
                          required:
                          - checksum
                          - count
                          - newest
                          type: object
                      type: object
                    type: array
                  copy:
                    properties:
                      copied:
                        format: int64
                        type: integer
                      documents:
                        description: MongoDB's estimate.
                        format: int64
                        type: integer
                      secondsLeft:
                        format: int64
                        type: integer
                    required:
                    - copied
                    - documents
                    type: object
                  lagSeconds:
                    description: How long ago the target last had all that the source had.
                    format: int64
                    type: integer
                  lastVerification:
                    description: When the last verification of all tables ended.
                    format: date-time
                    type: string
                  message:
                    description: Why it is blocked, or what the cut-over waits for.
                    type: string
                  notes:
                    items:
                      type: string
                    type: array
                  phase:
                    default: Copying
                    enum:
                    - Copying
                    - Streaming
                    - Blocked
                    - CutOver
                    type: string
                  verified:
                    default: false
                    description: The last pass over every table found no difference.
                    type: boolean
                  verifyRequest:
                    description: The annotation graff.dev/verify that it answers.
                    type: string
                type: object
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: GraffSwitch
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must suit a Service: up to 63 of a-z, 0-9 and -, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
        - fieldPath: .spec.legacy.service.name
          message: is the switch's own Service; give the switch or the Service another name
          rule: '!has(self.spec.legacy) || !has(self.spec.legacy.service) || self.spec.legacy.service.name != self.metadata.name'
        - fieldPath: .spec.candidate.service.name
          message: is the switch's own Service; give the switch or the Service another name
          rule: '!has(self.spec.candidate.service) || self.spec.candidate.service.name != self.metadata.name'
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.candidate.workload.replicas
        statusReplicasPath: .status.replicas
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: bundlereleases.graff.dev
spec:
  group: graff.dev
  names:
    categories:
    - graff
    kind: BundleRelease
    plural: bundlereleases
    shortNames:
    - brel
    singular: bundlerelease
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.app
      name: App
      type: string
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .status.rollout.percent
      name: Percent
      type: integer
    - jsonPath: .status.devices.running
      name: Running
      type: integer
    - jsonPath: .status.devices.failed
      name: Failed
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Ships an over-the-air app update in gated steps.
        properties:
          spec:
            description: 'A release line of one app: a new artifact starts a rollout, and an earlier one is a rollback that reaches devices.'
            properties:
              app:
                description: The app's name in Expo's URL, or the package's name.
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be letters, digits, -, . and _, starting with a letter or a digit
                  rule: self.matches('^[A-Za-z0-9][-A-Za-z0-9._]*$')
              artifact:
                description: A zip or a tar.gz.
                properties:
                  credentials:
                    description: A Secret with token, username and password, .dockerconfigjson, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; and optionally ca.crt.
                    properties:
                      secretRef:
                        properties:
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - name
                        type: object
                    required:
                    - secretRef
                    type: object
                  digest:
                    description: The SHA-256 of the archive. For oci://, that of its manifest will do too.
                    maxLength: 71
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be sha256: and 64 hex digits'
                      rule: self.matches('^(?i)sha256:[0-9a-f]{64}$')
                  insecure:
                    description: Speak plain HTTP to an OCI registry.
                    type: boolean
                  url:
                    description: 'https://, http://, s3://BUCKET/KEY or oci://REGISTRY/REPOSITORY:TAG. Under `graff run`, file: too.'
                    maxLength: 4096
                    type: string
                    x-kubernetes-validations:
                    - message: 'must start with https://, http://, s3://, oci:// or file:'
                      rule: self.matches('^(?i)((https?|s3|oci)://[^/]|file:)')
                required:
                - digest
                - url
                type: object
              channel:
                default: production
                description: Devices name it in expo-channel-name, or in a package check. CodePush goes by its key alone.
                maxLength: 100
                type: string
                x-kubernetes-validations:
                - message: must be ASCII without spaces
                  rule: self.matches('^[!-~]+$')
              codePush:
                description: The artifact holds index.android.bundle or main.jsbundle.
                properties:
                  binaryVersions:
                    default: '*'
                    description: A node-semver range, such as 1.2.3, ^2.3.0 or "1.x || 2.0.0 - 2.4.0".
                    maxLength: 256
                    minLength: 1
                    type: string
                  deploymentKey:
                    description: The key in the binaries. The first namespace to use it on a server owns it.
                    maxLength: 256
                    minLength: 1
                    type: string
                  description:
                    description: Shown in the client's update dialog.
                    maxLength: 2048
                    type: string
                  firstLabel:
                    default: 1
                    description: The lowest label to give, for going on from another server's numbering.
                    format: uint32
                    maximum: 1000000000.0
                    minimum: 1.0
                    type: integer
                  mandatory:
                    default: false
                    type: boolean
                required:
                - deploymentKey
                type: object
              expo:
                description: The artifact is the output of `expo export`, with expoConfig.json beside metadata.json.
                properties:
                  pathAlias:
                    description: 'A second path for the app''s manifest, such as /api/manifest: the one in binaries that exist.'
                    maxLength: 256
                    type: string
                    x-kubernetes-validations:
                    - message: must be a path without a query
                      rule: self.matches('^/[-A-Za-z0-9._~@%/]*$')
                    - message: must not end as a path of CodePush does
                      rule: '!self.matches(''/(update_check|updateCheck|(report_status|reportStatus)/[a-z]+)$'')'
                    - message: must not lie under /expo/, /packages/, /blobs/ or /v0.1/
                      rule: '!self.matches(''^/(expo|packages|blobs|v0[.]1)/'')'
                  runtimeVersion:
                    description: Compared with the binary's as text.
                    maxLength: 256
                    minLength: 1
                    type: string
                  signingKey:
                    description: An RSA private key in PEM, PKCS#1 or PKCS#8.
                    properties:
                      keyId:
                        default: main
                        description: The keyid in the app's codeSigningMetadata.
                        maxLength: 100
                        type: string
                        x-kubernetes-validations:
                        - message: must be letters, digits, -, . and _
                          rule: self.matches('^[-A-Za-z0-9._]+$')
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                required:
                - runtimeVersion
                type: object
              package:
                description: The artifact is a mini-program, which a host app fetches as one zip.
                properties:
                  hostVersions:
                    default: '*'
                    description: A node-semver range of the host app's versions.
                    maxLength: 256
                    minLength: 1
                    type: string
                  platforms:
                    description: 'Default: all.'
                    items:
                      maxLength: 32
                      minLength: 1
                      type: string
                    maxItems: 16
                    type: array
                type: object
              rollout:
                default:
                  gate:
                    approval: Automatic
                    confidence: 0.95
                    maxFailureRate: 0.02
                    onInconclusive: Advance
                  steps:
                  - 1
                  - 10
                  - 50
                  - 100
                properties:
                  gate:
                    default:
                      approval: Automatic
                      confidence: 0.95
                      maxFailureRate: 0.02
                      onInconclusive: Advance
                    description: How much evidence each step needs.
                    properties:
                      approval:
                        default: Automatic
                        description: Manual waits at each Pass for `graff promote`.
                        enum:
                        - Automatic
                        - Manual
                        type: string
                      confidence:
                        default: 0.95
                        description: One minus the risk of a wrong verdict.
                        format: double
                        maximum: 0.999999
                        minimum: 0.5
                        type: number
                      maxDuration:
                        description: After this without a verdict, onInconclusive applies. Default 1h.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 250ms, 2m or 1h30m
                          rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                        - message: must be at least 1s
                          rule: duration(self) >= duration('1s')
                      maxFailureRate:
                        default: 0.02
                        description: The share of devices that may fail. A Pass takes about 4 / maxFailureRate devices.
                        format: double
                        maximum: 0.5
                        minimum: 0.001
                        type: number
                      minDuration:
                        description: 'No Pass comes sooner than this. Default: 2m for requests, and 10m for a step of devices.'
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 250ms, 2m or 1h30m
                          rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                        - message: must be at least 1s
                          rule: duration(self) >= duration('1s')
                      onInconclusive:
                        default: Advance
                        description: What follows maxDuration. Advance widens a step, unless it has failures or mostly silent downloaders.
                        enum:
                        - Hold
                        - Advance
                        - RollBack
                        type: string
                      prometheus:
                        description: A further gate, for what clients don't report. The chart's bundles.prometheusUrl is asked.
                        properties:
                          max:
                            description: A value above this rolls the release back. No value holds it.
                            format: double
                            type: number
                          query:
                            description: PromQL. $release stands for the Expo update id, the CodePush label or the package version.
                            maxLength: 4096
                            minLength: 1
                            type: string
                        required:
                        - max
                        - query
                        type: object
                    type: object
                    x-kubernetes-validations:
                    - fieldPath: .maxDuration
                      message: must be at least minDuration
                      rule: '!has(self.minDuration) || !has(self.maxDuration) || duration(self.minDuration) <= duration(self.maxDuration)'
                  steps:
                    default:
                    - 1
                    - 10
                    - 50
                    - 100
                    description: Percent of devices, rising; 100 follows the last. A line's first release goes to all at once.
                    items:
                      format: uint8
                      maximum: 100.0
                      minimum: 1.0
                      type: integer
                    maxItems: 20
                    minItems: 1
                    type: array
                    x-kubernetes-validations:
                    - message: must rise
                      rule: self.isSorted()
                type: object
              server:
                description: 'Default: `bundles` in this namespace, which is made if it is absent.'
                properties:
                  name:
                    maxLength: 63
                    minLength: 1
                    type: string
                  namespace:
                    description: 'Default: this one.'
                    maxLength: 63
                    minLength: 1
                    type: string
                required:
                - name
                type: object
              suspend:
                description: Publishes nothing and widens nothing. What fails is still rolled back.
                type: boolean
            required:
            - app
            - artifact
            type: object
            x-kubernetes-validations:
            - message: needs exactly one of expo, codePush and package
              rule: '[has(self.expo), has(self.codePush), has(self.__package__)].filter(x, x).size() == 1'
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              devices:
                description: Distinct devices that were offered rollout.revision.
                properties:
                  downloaded:
                    format: int64
                    type: integer
                  failed:
                    format: int64
                    type: integer
                  failingNetworks:
                    description: The /24 networks that failures came from.
                    format: int64
                    type: integer
                  offered:
                    format: int64
                    type: integer
                  running:
                    format: int64
                    type: integer
                  sampled:
                    description: The counts are estimates from one device in so many.
                    format: int64
                    type: integer
                required:
                - downloaded
                - failed
                - failingNetworks
                - offered
                - running
                type: object
              history:
                description: How the last ten revisions ended, the latest first.
                items:
                  description: How one revision's rollout ended.
                  properties:
                    message:
                      type: string
                    outcome:
                      enum:
                      - Promoted
                      - RolledBack
                      - Superseded
                      type: string
                    reason:
                      type: string
                    revision:
                      type: string
                    time:
                      description: Time is a wrapper around time.Time which supports correct marshaling to YAML and JSON.  Wrappers are provided for many of the factory methods that the time package offers.
                      format: date-time
                      type: string
                  required:
                  - message
                  - outcome
                  - reason
                  - revision
                  - time
                  type: object
                type: array
              observedGeneration:
                description: The generation that this status describes; -1 until there is one.
                format: int64
                type: integer
              rollout:
                description: Where a release stands.
                properties:
                  digest:
                    description: The artifact that the revision came from.
                    type: string
                  message:
                    description: The evidence, or what is still missing.
                    type: string
                  percent:
                    description: The devices that are offered the revision.
                    format: uint8
                    maximum: 255.0
                    minimum: 0.0
                    type: integer
                  phase:
                    enum:
                    - Progressing
                    - Paused
                    - Stable
                    - RolledBack
                    type: string
                  reason:
                    type: string
                  release:
                    description: 'What devices know the revision by: its Expo update id, CodePush label or package version.'
                    type: string
                  revision:
                    description: The revision that the spec asks for. Decisions name it.
                    type: string
                  stableRevision:
                    description: The revision that the stable pods run, or are changing to.
                    type: string
                  step:
                    description: Such as 2/4.
                    type: string
                  verdict:
                    description: The verdict on `revision`, if it had a canary.
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - digest
                - message
                - percent
                - phase
                - reason
                - release
                - revision
                - stableRevision
                - step
                type: object
              url:
                description: What to put into the app.
                type: string
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: BundleRelease
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: bundleservers.graff.dev
spec:
  group: graff.dev
  names:
    categories:
    - graff
    kind: BundleServer
    plural: bundleservers
    shortNames:
    - bsrv
    singular: bundleserver
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.publicUrl
      name: URL
      type: string
    - jsonPath: .status.releases
      name: Releases
      type: integer
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: Serves BundleReleases to Expo, CodePush and mini-program clients.
        properties:
          spec:
            default: {}
            description: The origin that publishes BundleReleases, and the edges that answer devices.
            properties:
              allowLocalSources:
                description: Fetch artifacts from loopback and link-local addresses too.
                type: boolean
              allowedNamespaces:
                description: 'Other namespaces whose releases it takes. Default: none.'
                properties:
                  matchExpressions:
                    description: matchExpressions is a list of label selector requirements. The requirements are ANDed.
                    items:
                      description: A label selector requirement is a selector that contains values, a key, and an operator that relates the key and values.
                      properties:
                        key:
                          description: key is the label key that the selector applies to.
                          type: string
                        operator:
                          description: operator represents a key's relationship to a set of values. Valid operators are In, NotIn, Exists and DoesNotExist.
                          type: string
                        values:
                          description: values is an array of string values. If the operator is In or NotIn, the values array must be non-empty. If the operator is Exists or DoesNotExist, the values array must be empty. This array is replaced during a strategic merge patch.
                          items:
                            type: string
                          type: array
                      required:
                      - key
                      - operator
                      type: object
                    type: array
                  matchLabels:
                    additionalProperties:
                      type: string
                    description: matchLabels is a map of {key,value} pairs. A single {key,value} in the matchLabels map is equivalent to an element of matchExpressions, whose key field is "key", the operator is "In", and the values array contains only "value". The requirements are ANDed.
                    type: object
                type: object
              cdnUrl:
                description: A CDN in front of the Service, for downloads.
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be http:// or https://, a host, and optionally a port and a path
                  rule: self.matches('^https?://[-A-Za-z0-9._:]+(/[-A-Za-z0-9._~%/]*)?$') || self.matches('^https?://[[][0-9a-f:]+[]][0-9:]*$')
              claim:
                default:
                  size: 10Gi
                description: The claim, unless database and storage are both given. It outlives the server.
                properties:
                  size:
                    default: 10Gi
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 10Gi
                      rule: self.matches('^[1-9][0-9]*(Mi|Gi|Ti)$')
                  storageClassName:
                    description: 'Default: the cluster''s default class.'
                    maxLength: 253
                    type: string
                type: object
              database:
                description: 'A mysql:// or postgres:// URL. Default: SQLite on the claim.'
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              expose:
                description: Makes an Ingress, or with `gateway` an HTTPRoute.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: For the Ingress or the HTTPRoute.
                    maxProperties: 32
                    type: object
                  gateway:
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: 'Default: this one.'
                        maxLength: 63
                        minLength: 1
                        type: string
                      sectionName:
                        description: 'One listener. Default: all that fit.'
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  host:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a host name in lower case, without scheme or port
                      rule: self.matches('^([*][.])?[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  ingressClassName:
                    description: 'Default: the cluster''s default class.'
                    maxLength: 253
                    minLength: 1
                    type: string
                  tls:
                    properties:
                      secretName:
                        description: A kubernetes.io/tls Secret in this namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                required:
                - host
                type: object
                x-kubernetes-validations:
                - fieldPath: .gateway
                  message: 'excludes ingressClassName and tls: a Gateway''s listener holds its own certificate'
                  rule: '!has(self.gateway) || !(has(self.ingressClassName) || has(self.tls))'
              publicUrl:
                description: 'Where devices reach the Service. Default: from expose, else the chart''s bundles.publicUrl, else the Service''s own name.'
                maxLength: 1024
                type: string
                x-kubernetes-validations:
                - message: must be http:// or https://, a host, and optionally a port and a path
                  rule: self.matches('^https?://[-A-Za-z0-9._:]+(/[-A-Za-z0-9._~%/]*)?$') || self.matches('^https?://[[][0-9a-f:]+[]][0-9:]*$')
              redis:
                description: A redis:// or rediss:// URL. With it, an edge starts while the origin is down.
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              replicas:
                default: 2
                description: Edges.
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
              retention:
                default: 2592000s
                description: How long a blob stays after the last release that needs it.
                maxLength: 24
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 250ms, 2m or 1h30m
                  rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
              storage:
                description: 's3://KEY:SECRET@BUCKET/PREFIX?region=R&endpoint=URL. Default: files on the claim.'
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              trustedProxies:
                description: Networks, such as 203.0.113.0/24, whose X-Forwarded-For is believed, beside private ones.
                items:
                  maxLength: 43
                  type: string
                maxItems: 256
                type: array
            type: object
          status:
            default:
              observedGeneration: -1
            properties:
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              ledger:
                description: The operator's own record, from which another leader carries on. Its format is private.
                type: string
              observedGeneration:
                description: The generation that this status describes; -1 until there is one.
                format: int64
                type: integer
              publicUrl:
                type: string
              publicUrlSource:
                description: 'Where publicUrl comes from: spec.publicUrl, spec.expose, the chart, or the Service.'
                type: string
              releases:
                description: The BundleReleases that it takes.
                format: int64
                type: integer
              rollout:
                description: The release of the edges' pods.
                properties:
                  message:
                    description: The evidence, or what is still missing.
                    type: string
                  phase:
                    enum:
                    - Progressing
                    - Paused
                    - Stable
                    - RolledBack
                    type: string
                  reason:
                    type: string
                  revision:
                    description: The revision that the spec asks for. Decisions name it.
                    type: string
                  stableRevision:
                    description: The revision that the stable pods run, or are changing to.
                    type: string
                  verdict:
                    description: The verdict on `revision`, if it had a canary.
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - message
                - phase
                - reason
                - revision
                - stableRevision
                type: object
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: BundleServer
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must suit a Service: up to 63 of a-z, 0-9 and -, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  annotations:
    helm.sh/resource-policy: keep
  name: commentclusters.graff.dev
spec:
  group: graff.dev
  names:
    categories:
    - graff
    kind: CommentCluster
    plural: commentclusters
    shortNames:
    - ccl
    singular: commentcluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .status.store.engine
      name: Store
      type: string
    - jsonPath: .status.rollout.phase
      name: Rollout
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: 'A site''s comment service: one pod on SQLite, or an API with workers on a database, RabbitMQ and Redis.'
        properties:
          spec:
            description: Nested comments with live notifications.
            properties:
              allowEmptyStore:
                description: Serve from an empty store although the site has held comments. Remove it afterwards.
                type: boolean
              allowedOrigins:
                description: 'Origins, such as https://news.example, whose pages may use the API and the widget. Default: none.'
                items:
                  maxLength: 300
                  type: string
                maxItems: 256
                type: array
              auth:
                properties:
                  oidc:
                    properties:
                      audience:
                        description: What an access token's aud must hold.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      clientId:
                        description: A public client, by which the widget logs readers in.
                        maxLength: 1024
                        minLength: 1
                        type: string
                      introspection:
                        description: A Secret with client-id and client-secret. With it, a revoked token can't edit, delete or moderate.
                        properties:
                          secretRef:
                            properties:
                              name:
                                description: A Secret in this namespace.
                                maxLength: 253
                                type: string
                                x-kubernetes-validations:
                                - message: must be the name of a Secret in this namespace
                                  rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                            required:
                            - name
                            type: object
                        required:
                        - secretRef
                        type: object
                      issuer:
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL without credentials
                          rule: self.matches('^https?://[^ /@]+(/[^ ]*)?$')
                      moderatorRole:
                        default: moderator
                        maxLength: 1024
                        minLength: 1
                        type: string
                      rolesClaim:
                        default: roles
                        description: The claim that lists roles, such as realm_access.roles.
                        maxLength: 1024
                        minLength: 1
                        type: string
                    required:
                    - audience
                    - issuer
                    type: object
                  signedTokens:
                    description: 'The secret of HS256 JWTs that the site signs, with sub, name, exp, and roles: [moderator] for moderators.'
                    properties:
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                type: object
                x-kubernetes-validations:
                - message: needs either signedTokens or oidc
                  rule: has(self.signedTokens) != has(self.oidc)
              backup:
                properties:
                  keep:
                    default: 14
                    description: Older backups than so many are deleted.
                    format: int32
                    minimum: 1.0
                    type: integer
                  schedule:
                    description: As in cron, in UTC. The first backup is made at once.
                    maxLength: 128
                    minLength: 1
                    type: string
                  storage:
                    description: s3://KEY:SECRET@BUCKET/PREFIX?region=R&endpoint=URL
                    properties:
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                required:
                - schedule
                - storage
                type: object
              bus:
                description: 'An amqp:// or amqps:// URL of RabbitMQ. Default: messages stay in the process.'
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              caBundle:
                description: Certificates in PEM, trusted beside the public roots for the issuer, the bus, webhooks and push services.
                maxLength: 32768
                type: string
              claim:
                default:
                  size: 10Gi
                description: The claim, unless there is a database. It outlives the resource.
                properties:
                  size:
                    default: 10Gi
                    maxLength: 16
                    type: string
                    x-kubernetes-validations:
                    - message: must be a size such as 10Gi
                      rule: self.matches('^[1-9][0-9]*(Mi|Gi|Ti)$')
                  storageClassName:
                    description: 'Default: the cluster''s default class.'
                    maxLength: 253
                    type: string
                type: object
              database:
                description: 'A postgres://, mysql:// or neo4j:// URL. Default: SQLite on the claim.'
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              expose:
                description: Makes an Ingress, or with `gateway` an HTTPRoute.
                properties:
                  annotations:
                    additionalProperties:
                      maxLength: 4096
                      type: string
                    description: For the Ingress or the HTTPRoute.
                    maxProperties: 32
                    type: object
                  apisix:
                    description: For a route that APISIX serves.
                    properties:
                      requestsPerMinute:
                        description: From one address, reads too. APISIX answers further ones with 429.
                        format: int32
                        minimum: 1.0
                        type: integer
                    required:
                    - requestsPerMinute
                    type: object
                  gateway:
                    properties:
                      name:
                        maxLength: 253
                        minLength: 1
                        type: string
                      namespace:
                        description: 'Default: this one.'
                        maxLength: 63
                        minLength: 1
                        type: string
                      sectionName:
                        description: 'One listener. Default: all that fit.'
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - name
                    type: object
                  host:
                    maxLength: 253
                    type: string
                    x-kubernetes-validations:
                    - message: must be a host name in lower case, without scheme or port
                      rule: self.matches('^([*][.])?[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                  ingressClassName:
                    description: 'Default: the cluster''s default class.'
                    maxLength: 253
                    minLength: 1
                    type: string
                  tls:
                    properties:
                      secretName:
                        description: A kubernetes.io/tls Secret in this namespace.
                        maxLength: 253
                        minLength: 1
                        type: string
                    required:
                    - secretName
                    type: object
                required:
                - host
                type: object
                x-kubernetes-validations:
                - fieldPath: .gateway
                  message: 'excludes ingressClassName and tls: a Gateway''s listener holds its own certificate'
                  rule: '!has(self.gateway) || !(has(self.ingressClassName) || has(self.tls))'
              hotCache:
                default:
                  threshold: 100
                  ttl: 30s
                  window: 60s
                properties:
                  threshold:
                    default: 100
                    description: A page that a pod serves more often than this in one window is kept in its memory.
                    format: int32
                    minimum: 0.0
                    type: integer
                  ttl:
                    default: 30s
                    description: How long it stays hot without a reader, and is served while the store is down. 0s turns the cache off.
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                  window:
                    default: 60s
                    maxLength: 24
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration such as 250ms, 2m or 1h30m
                      rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                type: object
              moderation:
                properties:
                  blockedWords:
                    description: A comment with one of these words or phrases is refused. A * at either end stands for any letters.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 4000
                    type: array
                  check:
                    description: Is asked about each comment before readers see it.
                    properties:
                      secretKeyRef:
                        description: What calls are signed with.
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                      timeout:
                        default: 5s
                        description: Without a verdict by then, the comment goes to the moderators' queue. Up to 30s.
                        maxLength: 24
                        type: string
                        x-kubernetes-validations:
                        - message: must be a duration such as 250ms, 2m or 1h30m
                          rule: self.matches('^([0-9]{1,7}([.][0-9]{1,3})?(ms|s|m|h))+$')
                      url:
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL without credentials
                          rule: self.matches('^https?://[^ /@]+(/[^ ]*)?$')
                    required:
                    - secretKeyRef
                    - url
                    type: object
                  heldWords:
                    description: A comment with one of these is held for a moderator.
                    items:
                      maxLength: 64
                      type: string
                    maxItems: 4000
                    type: array
                  holdAfterReports:
                    description: 'Hold a comment that so many users have reported. Default: it stays until a moderator decides.'
                    format: int32
                    minimum: 1.0
                    type: integer
                  preModeration:
                    description: Hold every comment for a moderator.
                    type: boolean
                type: object
              notifier:
                properties:
                  autoscaling:
                    description: Through KEDA.
                    properties:
                      maxReplicas:
                        default: 10
                        format: int32
                        maximum: 100.0
                        minimum: 1.0
                        type: integer
                      queueLength:
                        default: 100
                        description: Waiting messages for each pod.
                        format: int32
                        minimum: 1.0
                        type: integer
                    type: object
                type: object
              push:
                properties:
                  contact:
                    description: 'Where push services can reach the site''s team. Default: the first allowed origin.'
                    maxLength: 300
                    type: string
                    x-kubernetes-validations:
                    - message: 'must be a mailto: or https:// URL'
                      rule: self.startsWith('mailto:') || self.startsWith('https://')
                  hosts:
                    description: Web Push services beside those of the major browsers, such as push.example:8443 or *.push.example.
                    items:
                      maxLength: 260
                      minLength: 1
                      type: string
                    maxItems: 32
                    type: array
                  relay:
                    description: Gets each notification for an app's device.
                    properties:
                      secretKeyRef:
                        description: What calls are signed with.
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                      url:
                        maxLength: 1024
                        type: string
                        x-kubernetes-validations:
                        - message: must be an http:// or https:// URL without credentials
                          rule: self.matches('^https?://[^ /@]+(/[^ ]*)?$')
                    required:
                    - secretKeyRef
                    - url
                    type: object
                type: object
              rateLimit:
                default:
                  writesPerMinute: 30
                properties:
                  writesPerMinute:
                    default: 30
                    description: For each user. An address may write ten times that. Reads are free.
                    format: int32
                    minimum: 1.0
                    type: integer
                type: object
              readOnly:
                description: Refuse every write, as while the site moves to another store.
                type: boolean
              redis:
                description: A redis:// or rediss:// URL.
                properties:
                  secretKeyRef:
                    properties:
                      key:
                        maxLength: 253
                        minLength: 1
                        type: string
                      name:
                        description: A Secret in this namespace.
                        maxLength: 253
                        type: string
                        x-kubernetes-validations:
                        - message: must be the name of a Secret in this namespace
                          rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                    required:
                    - key
                    - name
                    type: object
                required:
                - secretKeyRef
                type: object
              replicas:
                default: 1
                description: Pods of the API.
                format: int32
                maximum: 100.0
                minimum: 1.0
                type: integer
              restoreFrom:
                description: Imports a backup before a new site serves. It does nothing to a site that has held comments.
                properties:
                  path:
                    description: 'A backup''s path, or NAMESPACE.NAME for that site''s newest. Default: this site''s, else the only site''s.'
                    maxLength: 512
                    minLength: 1
                    type: string
                  storage:
                    description: As in backup.storage.
                    properties:
                      secretKeyRef:
                        properties:
                          key:
                            maxLength: 253
                            minLength: 1
                            type: string
                          name:
                            description: A Secret in this namespace.
                            maxLength: 253
                            type: string
                            x-kubernetes-validations:
                            - message: must be the name of a Secret in this namespace
                              rule: self.matches('^[a-z0-9]([-a-z0-9.]*[a-z0-9])?$')
                        required:
                        - key
                        - name
                        type: object
                    required:
                    - secretKeyRef
                    type: object
                required:
                - storage
                type: object
              trustedProxies:
                description: Networks, such as 203.0.113.0/24, whose X-Forwarded-For is believed, beside private ones.
                items:
                  maxLength: 43
                  type: string
                maxItems: 256
                type: array
            required:
            - auth
            type: object
            x-kubernetes-validations:
            - fieldPath: .replicas
              message: more than one needs database, bus and redis
              rule: self.replicas == 1 || (has(self.database) && has(self.bus) && has(self.redis))
            - fieldPath: .notifier.autoscaling
              message: needs database, bus and redis, without which the notifier has no pod of its own
              rule: '!has(self.notifier) || !has(self.notifier.autoscaling) || (has(self.database) && has(self.bus) && has(self.redis))'
          status:
            default:
              observedGeneration: -1
            properties:
              backup:
                description: The last backup that succeeded.
                properties:
                  bytes:
                    format: int64
                    type: integer
                  lastSuccessTime:
                    description: When it began.
                    format: date-time
                    type: string
                  path:
                    description: What restoreFrom.path takes.
                    type: string
                required:
                - bytes
                - lastSuccessTime
                - path
                type: object
              conditions:
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              deadLetters:
                description: Messages that have used up their attempts, if there are any.
                format: int64
                type: integer
              ledger:
                description: The operator's own record, from which another leader carries on. Its format is private.
                type: string
              observedGeneration:
                description: The generation that this status describes; -1 until there is one.
                format: int64
                type: integer
              rollout:
                description: The release of the API's pods. The workers follow it.
                properties:
                  message:
                    description: The evidence, or what is still missing.
                    type: string
                  phase:
                    enum:
                    - Progressing
                    - Paused
                    - Stable
                    - RolledBack
                    type: string
                  reason:
                    type: string
                  revision:
                    description: The revision that the spec asks for. Decisions name it.
                    type: string
                  stableRevision:
                    description: The revision that the stable pods run, or are changing to.
                    type: string
                  verdict:
                    description: The verdict on `revision`, if it had a canary.
                    enum:
                    - Pass
                    - Fail
                    - Inconclusive
                    type: string
                required:
                - message
                - phase
                - reason
                - revision
                - stableRevision
                type: object
              store:
                description: The one that is served from.
                properties:
                  engine:
                    type: string
                  holdsData:
                    description: It has held a discussion, so an empty store is refused in its place.
                    type: boolean
                  id:
                    description: Random, and kept in the store.
                    type: string
                required:
                - engine
                - holdsData
                - id
                type: object
              url:
                type: string
            required:
            - observedGeneration
            type: object
        required:
        - spec
        title: CommentCluster
        type: object
        x-kubernetes-validations:
        - message: 'metadata.name must suit a Service: up to 63 of a-z, 0-9 and -, starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,61}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      status: {}
