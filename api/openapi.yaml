openapi: 3.1.0
info:
  title: Tranche control API
  version: v1
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    Served on the Unix socket `api.sock` in the daemon's state directory, and on the TCP port of `tranche serve
    --listen`, one request a connection. docs/api.md has the rules in full, and docs/serving.md has that port's
    OpenAI-compatible routes.

    A request with an Authorization header is its token's. Any other is the Unix peer's, and over TCP gets 401. Root,
    the daemon's own account and admin tokens are admins. Another account acts as the tenants whose `users` name it, and
    gets 403 if there are none. Other tenants' objects are left out of lists, and get 404.

    A request has 10 s to arrive (408), a header of at most 8 KiB (431), and a body of at most 1 MiB (413) that is
    nested at most 16 deep (400). A connection past the limit gets 429. Unknown keys and query parameters are refused.
    Replies may gain keys.
servers:
  - url: /api/v1
security:
  - token: []
  - {}  # a peer on the Unix socket
paths:
  /healthz:
    servers: [{url: /}]
    get:
      operationId: getHealth
      summary: Whether the daemon answers, for anyone
      security: []
      responses:
        "200":
          description: OK
          content:
            application/json: {schema: {type: object, required: [status], properties: {status: {const: ok}}}}
        default: {$ref: "#/components/responses/Problem"}
  /metrics:
    servers: [{url: /}]
    get:
      operationId: getMetrics
      summary: The latest readings in Prometheus's text format; docs/telemetry.md lists them
      parameters:
        - name: dcgm
          in: query
          description: Adds dcgm-exporter's series, with use by card, or by partition as if that were a pod
          schema: {enum: [gpus, partitions]}
      responses:
        "200":
          description: OK
          content: {"text/plain; version=0.0.4; charset=utf-8": {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /config:
    get:
      operationId: getConfig
      summary: The configuration in effect, with its defaults; for admins
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Config"}}}
        default: {$ref: "#/components/responses/Problem"}
  /host:
    get:
      operationId: getHost
      summary: The daemon itself
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Host"}}}
        default: {$ref: "#/components/responses/Problem"}
  /gpus:
    get:
      operationId: listGpus
      summary: The GPUs, with their activity over the next 110 ms
      parameters:
        - {name: select, in: query, description: "An index, a UUID or a model", schema: {type: string}}
        - {name: quick, in: query, description: "Answer at once, with no activity", schema: {type: boolean}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Gpu"}}}
        default: {$ref: "#/components/responses/Problem"}
  /tenants:
    get:
      operationId: listTenants
      summary: The tenants, with what they use of their quotas
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
  /tenants/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getTenant
      summary: One tenant
      responses:
        "200":
          description: OK
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTenant
      summary: Remove a tenant that was declared and has no partitions, and revoke its tokens; for admins
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      responses:
        "204": {description: It is gone; `default` is back to its built-in settings}
        default: {$ref: "#/components/responses/Problem"}
  /apply:
    post:
      operationId: apply
      summary: Create or change tenants and lasting partitions, all or nothing
      description: |
        The reply follows the commit. A new partition for which there is no room yet is Pending. One that could never
        start or is over its tenant's quota, a resize that does not fit, and a change to anything else of a running
        partition get 409. Objects that the body does not name are left alone.

        An object whose manifest has a `status.resourceVersion` gets 409 if it exists with another and would change.
        Only an admin may create or change a tenant. Only the partition's account, or an admin that gives no token, may
        add, change or remove an engine. Others get 403.
      parameters:
        - {name: dryRun, in: query, description: Change nothing, schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [items]
              properties:
                items:
                  type: array
                  items:
                    oneOf:
                      - $ref: "#/components/schemas/TenantManifest"
                      - {$ref: "#/components/schemas/PartitionManifest", required: [apiVersion, kind]}
      responses:
        "200":
          description: What changed, or would
          content: {application/json: {schema: {$ref: "#/components/schemas/Applied"}}}
        default: {$ref: "#/components/responses/Problem"}
  /advice:
    post:
      operationId: advise
      summary: The tier that a partition would get, why, and what it would still share; it changes nothing
      parameters:
        - name: tenants
          in: query
          description: How many separate tenants, each with such a partition, are to share one card
          schema: {type: integer, minimum: 1, maximum: 100, default: 1}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PartitionManifest"}}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Advice"}}}
        default: {$ref: "#/components/responses/Problem"}
  /mig:
    put:
      operationId: declareLayouts
      summary: Divide cards into MIG instances that stay, all or nothing; for admins
      description: A layout that would take a drain gets 409, with the holders. Cards that it does not name are left alone.
      parameters:
        - {name: dryRun, in: query, description: Change nothing, schema: {type: boolean, default: false}}
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [items]
              properties: {items: {type: array, items: {$ref: "#/components/schemas/MigLayout"}}}
      responses:
        "200":
          description: What changed on each card, or would
          content:
            application/json:
              schema:
                type: object
                required: [items, dryRun, simulated]
                properties:
                  items:
                    type: array
                    items:
                      type: object
                      required: [gpu, steps]
                      properties: {gpu: {$ref: "#/components/schemas/Count"}, steps: {type: array, items: {type: string}}}
                  dryRun: {type: boolean}
                  simulated: {type: boolean}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: releaseLayouts
      summary: Drop the declared layouts, whose instances then go as they become idle; for admins
      responses:
        "204": {description: No layout is declared}
        default: {$ref: "#/components/responses/Problem"}
  /partitions:
    get:
      operationId: listPartitions
      summary: The partitions, oldest first, and then those that wait
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createPartition
      summary: Admit a partition for the calling process; not for tokens
      description: |
        The reply follows the commit. The partition then lasts while someone holds an open-file-description lock on
        the first byte of `keepers` in its directory, as `tranche run` does. Until that lock is first taken, it lasts
        while the calling process lives, for at most 30 s. A request that does not fit gets 409. The
        partition has the caller's account, and one with an engine gets 400.
      parameters:
        - name: wait
          in: query
          description: If it could start later, make it Pending until then, or until the calling process ends
          schema: {type: boolean, default: false}
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/PartitionManifest"}}}
      responses:
        "201":
          description: Admitted, or queued
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getPartition
      summary: One partition
      responses:
        "200":
          description: OK
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
    patch:
      operationId: resizePartition
      summary: Change a running partition's memory or compute
      description: |
        The body is a JSON merge patch: what is left out stays, and null drops a setting. The reply follows the commit
        and the grant, and a refusal changes nothing. A request above the limit gets 400, as does any other key. A
        size that does not fit on each of the partition's GPUs or in its tenant's quota gets 409, as does a partition
        that is stopping. What does not grow always fits. A memory limit below what is in use is pending: see
        memoryExcessBytes.
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/PartitionPatch"}}
          application/merge-patch+json: {schema: {$ref: "#/components/schemas/PartitionPatch"}}
      responses:
        "200":
          description: Resized
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deletePartition
      summary: Stop a partition's processes in the safe order, and remove it
      parameters:
        - $ref: "#/components/parameters/ifMatch"
        - name: uid
          in: query
          description: >
            Given by the partition's `run`, to release this partition and not a later one of the same name. Only an
            admin or the partition's account may, and with no token.
          schema: {type: string}
      responses:
        "204": {description: It and its processes are gone}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/launch:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getLaunchSpec
      summary: How to start a process in the partition; for its own account, and not for tokens
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/LaunchSpec"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/enter:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: enterPartition
      summary: Put the calling process under the driver's memory limit; for its own account, and not for tokens
      description: It does nothing unless the launch spec has `driverLimit`. A `NoDriverLimit` event tells of a failure.
      responses:
        "204": {description: The process may go on}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/log:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getLog
      summary: Up to 256 KiB of what the partition's engine has printed
      description: A partition that has no engine gets 409. For the next page, pass this one's `next` as `from`.
      parameters:
        - name: from
          in: query
          description: The offset to start at. The default is the oldest that is kept.
          schema: {type: integer, format: int64, minimum: 0}
        - name: tail
          in: query
          description: Without `from`, start this many lines before the end
          schema: {type: integer, format: int64, minimum: 0}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/LogPage"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/suspend:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: suspendPartition
      summary: Pause a partition's GPU work, and move its memory to the host
      description: |
        The reply comes once the memory is free, and repeating the request is harmless. The partition then counts only
        with what it has left on the card. A suspend that fails gets 409, and the partition goes on. See docs/suspension.md.
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      responses:
        "200":
          description: Suspended
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/resume:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: resumePartition
      summary: Bring a suspended partition's memory back, and let it go on
      description: |
        Repeating it is harmless. If the GPU has no room, this gets 409, and the partition resumes by itself once there is.
      parameters: [{$ref: "#/components/parameters/ifMatch"}]
      responses:
        "200":
          description: Awake
          headers: {ETag: {$ref: "#/components/headers/ETag"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/signal:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: signalProcess
      summary: Signal one of the partition's processes, detaching it from MPS first if the signal will end it
      description: For the partition's own account and its own processes, and not for tokens.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              additionalProperties: false
              required: [pid, startTicks, signal]
              properties:
                pid: {$ref: "#/components/schemas/Count"}
                startTicks: {$ref: "#/components/schemas/Count", description: Field 22 of /proc/PID/stat}
                signal: {type: integer, minimum: 1, maximum: 64}
      responses:
        "204": {description: Sent}
        default: {$ref: "#/components/responses/Problem"}
  /events:
    get:
      operationId: listEvents
      summary: The latest 10,000 events, oldest first
      parameters:
        - {name: partition, in: query, description: Only those of partitions of this name, schema: {type: string}}
        - {name: after, in: query, description: Only those with a higher number, schema: {type: integer}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Event"}}}
        default: {$ref: "#/components/responses/Problem"}
  /events/stream:
    get:
      operationId: streamEvents
      summary: The events that are kept, and then each as it happens
      description: |
        Server-Sent Events. An Event is a message with no type, its number as the id, and its JSON as the data. A
        comment follows each 10 s of silence. Two more types have a Problem as their data: `gap` says that events were
        missed, and `refused` ends the stream of a caller who has lost access.
      parameters:
        - {name: partition, in: query, description: Only those of partitions of this name, schema: {type: string}}
        - {name: after, in: query, description: Only those with a higher number, schema: {type: integer, format: int64}}
        - name: Last-Event-ID
          in: header
          description: Takes the place of `after`
          schema: {type: integer, format: int64}
      responses:
        "200":
          description: OK
          content: {text/event-stream: {schema: {type: string}}}
        default: {$ref: "#/components/responses/Problem"}
  /traffic:
    get:
      operationId: listTraffic
      summary: What each tenant has asked of each model since the gateway started; empty without a gateway
      parameters:
        - {name: model, in: query, description: Only this model's, schema: {type: string}}
        - name: by
          in: query
          description: By partition, an item has what reached that engine, with its owner and its first model
          schema: {enum: [model, partition], default: model}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Traffic"}}}
        default: {$ref: "#/components/responses/Problem"}
  /history:
    get:
      operationId: getHistory
      summary: Means and peaks of GPUs or partitions, those that have ended too
      parameters:
        - {name: window, in: query, description: Up to 32d, schema: {$ref: "#/components/schemas/Duration", default: 1h}}
        - {name: kind, in: query, schema: {enum: [partition, gpu], default: partition}}
        - {name: name, in: query, description: "Only this partition, or the GPU with this UUID", schema: {type: string}}
        - {name: step, in: query, description: The least between points, schema: {$ref: "#/components/schemas/Duration"}}
        - name: measures
          in: query
          description: Only these, with commas between them; docs/telemetry.md lists them
          schema: {type: string, examples: ["memoryUsedBytes,busyPercent"]}
        - {name: after, in: query, description: The `next` of the last page, schema: {type: string}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/History"}}}
        default: {$ref: "#/components/responses/Problem"}
  /usage:
    get:
      operationId: getUsage
      summary: What tenants have claimed and used
      parameters:
        - {name: window, in: query, description: Up to 32d, schema: {$ref: "#/components/schemas/Duration", default: 30d}}
        - {name: until, in: query, description: Unix seconds; now by default, schema: {type: integer, format: int64, minimum: 0}}
        - {name: by, in: query, schema: {enum: [tenant, partition], default: tenant}}
        - {name: price, in: query, description: Of one GPU-hour, schema: {type: number, minimum: 0, maximum: 1000000000}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Usage"}}}
        default: {$ref: "#/components/responses/Problem"}
  /recommendations:
    get:
      operationId: listRecommendations
      summary: Sizes for the placed partitions, from their history
      parameters:
        - {name: window, in: query, description: Up to 32d, schema: {$ref: "#/components/schemas/Duration", default: 7d}}
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/Recommendations"}}}
        default: {$ref: "#/components/responses/Problem"}
  /tokens:
    get:
      operationId: listTokens
      summary: The tokens, oldest first and without their secrets; for admins
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Token"}}}
        default: {$ref: "#/components/responses/Problem"}
    post:
      operationId: createToken
      summary: Make a token; for admins
      description: A caller that gives a token may name no account but that token's own.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/TokenSpec"}}}
      responses:
        "201":
          description: The only reply that has `status.token`
          content: {application/json: {schema: {$ref: "#/components/schemas/Token"}}}
        default: {$ref: "#/components/responses/Problem"}
  /tokens/{name}:
    parameters: [{name: name, in: path, required: true, schema: {$ref: "#/components/schemas/TokenId"}}]
    delete:
      operationId: revokeToken
      summary: Revoke a token, which ends its open streams too; for admins
      responses:
        "204": {description: It is revoked now or was already}
        default: {$ref: "#/components/responses/Problem"}
  /audit:
    get:
      operationId: listAuditRecords
      summary: A page of the audit log, oldest first; for admins
      description: For the next page, pass the number of this one's last record as `after`.
      parameters:
        - {name: after, in: query, description: Only those with a higher number, schema: {type: integer, format: int64}}
        - {name: limit, in: query, schema: {type: integer, minimum: 1, maximum: 1000, default: 1000}}
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items, last]
                properties:
                  items: {type: array, items: {$ref: "#/components/schemas/AuditRecord"}}
                  last: {type: integer, description: "The number of the log's newest record, or 0"}
        default: {$ref: "#/components/responses/Problem"}
  /checks:
    post:
      operationId: runChecks
      summary: Try the driver, each GPU and MPS, which this starts
      description: A caller that is no admin gets its own access and the state of each GPU, and starts nothing.
      responses:
        "200":
          description: OK
          content:
            application/json:
              schema:
                type: object
                required: [items]
                properties: {items: {type: array, items: {$ref: "#/components/schemas/Check"}}}
        default: {$ref: "#/components/responses/Problem"}
  /shutdown:
    post:
      operationId: shutDown
      summary: Stop every partition and MPS, and exit; for admins
      responses:
        "204": {description: All else has stopped and the daemon exits next}
        default: {$ref: "#/components/responses/Problem"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer, description: From `tranche token create`}
  headers:
    ETag:
      description: The object's `status.resourceVersion` in double quotes. It follows the spec, and not the readings.
      required: true
      schema: {type: string, pattern: '^"[^"]+"$'}
  parameters:
    ifMatch:
      name: If-Match
      in: header
      description: ETags with commas between them, or `*`. An object that has none of them gets 412.
      schema: {type: string}
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
  responses:
    Problem:
      description: >
        400 for a request that is wrong in itself, 401 for a token that is missing, unknown or revoked, 403 for what the
        caller may not ask, 404 for what does not exist or is another tenant's, 409 for what cannot be granted here and
        now, 412 for a failed If-Match, 500 for a failed system call or database, and 503 while shutting down
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [message]
                properties:
                  message: {type: string, description: "One line with the thing, the cause and the way out"}
  schemas:
    Name: {type: string, pattern: "^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$"}
    Count: {type: integer, minimum: 0}
    Share: {type: string, pattern: "%$", description: Of one card, examples: ["40%"]}
    Size:
      type: [string, integer]
      description: A quantity of bytes, or a share of the card
      examples: [18Gi, 500M, 1.5 GiB, 18g, "25%"]
    Figure: {type: [number, "null"], minimum: 0, description: Null where it is unknown}
    Reading: {type: [number, "null"], minimum: 0, maximum: 100, description: Null where it is unknown}
    Duration: {type: string, examples: [500ms, 45s, 10m]}
    Account:
      type: string
      pattern: "^[A-Za-z0-9._@$][A-Za-z0-9._@$-]{0,63}$"
      description: The name or uid of a Unix account
    ResourceVersion: {type: string, description: "Changes whenever the spec does, and means nothing else"}
    GivenStatus:
      type: object
      description: Ignored, except by apply for the version
      additionalProperties: true
      properties: {resourceVersion: {$ref: "#/components/schemas/ResourceVersion"}}
    Config:
      type: object
      description: docs/configuration.md has the meaning of each key
      additionalProperties: true
      required: [stopGrace, borrowersWindow, placement, reserve, mpsMultiUser, tenants]
      properties:
        stopGrace: {$ref: "#/components/schemas/Duration"}
        borrowersWindow: {$ref: "#/components/schemas/Duration"}
        suspendDrain: {$ref: "#/components/schemas/Duration"}
        suspendBudget: {$ref: "#/components/schemas/Size"}
        suspendPinned: {oneOf: [{$ref: "#/components/schemas/Size"}, {type: "null"}]}
        suspendTurn: {$ref: "#/components/schemas/Duration"}
        zeroMemory: {type: boolean}
        sampleInterval: {$ref: "#/components/schemas/Duration"}
        historySize: {$ref: "#/components/schemas/Size"}
        placement: {enum: [pack, spread]}
        reserve:
          oneOf:
            - {$ref: "#/components/schemas/Size", description: On every card}
            - {type: object, description: By selector, additionalProperties: {$ref: "#/components/schemas/Size"}}
        mpsMultiUser: {type: boolean}
        mig: {type: object, properties: {gpus: {type: array, items: {type: string}, description: Those handed over}}}
        mps:
          type: object
          properties:
            timeslice: {enum: [short, medium, long]}
            pools:
              type: object
              additionalProperties:
                type: object
                required: [gpu]
                properties:
                  gpu: {type: string}
                  sms: {type: integer}
                  weight: {type: integer, minimum: 1, maximum: 100}
                  localityDomains: {type: boolean}
        gateway:
          type: object
          properties:
            account: {$ref: "#/components/schemas/Account"}
            maxBody: {$ref: "#/components/schemas/Size"}
            maxConnections: {type: integer}
        tenants: {type: object, additionalProperties: {$ref: "#/components/schemas/TenantSpec"}}
    Traffic:
      type: object
      description: docs/serving.md has the meaning of each key
      required: [tenant, model, waiting, running, completed, refused, failed, invalid, cancelled, metTarget, missedTarget,
                 inputTokens, outputTokens, attainmentPercent, ttftMs, tpotMs, queueMs]
      properties:
        tenant: {type: string, description: "(admin) for an admin's token"}
        model: {type: string}
        waiting: {type: integer}
        partition: {type: string, description: Only by partition}
        running: {type: integer}
        completed: {type: integer}
        refused: {type: integer}
        failed: {type: integer}
        invalid: {type: integer}
        cancelled: {type: integer}
        metTarget: {type: integer}
        missedTarget: {type: integer}
        inputTokens: {type: integer}
        outputTokens: {type: integer}
        attainmentPercent: {type: [number, "null"]}
        ttftMs: {$ref: "#/components/schemas/Latencies"}
        tpotMs: {$ref: "#/components/schemas/Latencies"}
        queueMs: {$ref: "#/components/schemas/Latencies"}
    Latencies:
      type: object
      required: [count, mean, p50, p90, p99, max]
      properties:
        count: {type: integer}
        mean: {type: [number, "null"]}
        p50: {type: [number, "null"]}
        p90: {type: [number, "null"]}
        p99: {type: [number, "null"]}
        max: {type: [number, "null"]}
        sum: {type: number}
        within:
          type: array
          description: How many took at most each bound of the histograms of /metrics. Empty without any.
          items: {$ref: "#/components/schemas/Count"}
    History:
      type: object
      required: [from, stepSeconds, points, simulated, next, items]
      properties:
        from: {type: integer, description: "When the first point begins, in Unix seconds"}
        stepSeconds: {type: integer}
        points: {$ref: "#/components/schemas/Count", description: In each list of figures}
        simulated: {type: boolean}
        next: {type: [string, "null"], description: "For `after`, if there are more than the 400,000 values of a page"}
        items:
          type: array
          items:
            type: object
            required: [name, tenant, trust, gpus, gpuModel, gpuMemoryBytes, measures]
            properties:
              name: {type: string}
              tenant: {type: [string, "null"]}
              trust: {enum: [trusted, untrusted, regulated, null]}
              gpus: {type: array, items: {type: string}, description: "By UUID, as last seen"}
              gpuModel: {type: string}
              gpuMemoryBytes: {$ref: "#/components/schemas/Count"}
              measures:
                type: object
                description: Those that have a reading
                additionalProperties:
                  type: object
                  required: [mean, peak]
                  properties:
                    mean: {type: array, items: {$ref: "#/components/schemas/Figure"}}
                    peak: {type: array, items: {$ref: "#/components/schemas/Figure"}}
    Usage:
      type: object
      required: [from, to, simulated, items]
      properties:
        from: {type: integer, description: "Unix seconds, widened to the steps of the history like the next"}
        to: {type: integer}
        simulated: {type: boolean}
        items:
          type: array
          items:
            type: object
            required: [tenant, partition, gpuHours, usedGpuHours, gibHours, usedGibHours, cost]
            properties:
              tenant: {type: string}
              partition: {type: [string, "null"]}
              gpuHours: {type: number}
              usedGpuHours: {type: number}
              gibHours: {type: number}
              usedGibHours: {type: number}
              cost: {type: [number, "null"], description: Null without a price}
    Recommendations:
      type: object
      required: [items, simulated]
      properties:
        simulated: {type: boolean}
        items:
          type: array
          items:
            type: object
            required: [partition, tenant, observedSeconds, peakMemoryBytes, memoryRequestBytes, memoryLimitBytes,
                       recommendedMemoryBytes, computeRequestPercent, recommendedComputePercent, note]
            properties:
              partition: {type: string}
              tenant: {type: string}
              observedSeconds: {$ref: "#/components/schemas/Count", description: While it had a process on a GPU}
              peakMemoryBytes: {$ref: "#/components/schemas/Figure"}
              memoryRequestBytes: {$ref: "#/components/schemas/Count"}
              memoryLimitBytes: {$ref: "#/components/schemas/Count"}
              recommendedMemoryBytes: {$ref: "#/components/schemas/Figure"}
              computeRequestPercent: {type: number}
              recommendedComputePercent: {$ref: "#/components/schemas/Reading"}
              note: {type: string, description: Why a recommendation is null}
    TokenId: {type: string, pattern: "^[0-9a-f]{16}$"}
    TokenSpec:
      type: object
      description: Either `admin` or `monitor` is true, or there is a `tenant`
      additionalProperties: false
      properties:
        admin: {type: boolean, default: false}
        monitor: {type: boolean, default: false, description: It may only read every tenant's telemetry}
        tenant: {oneOf: [{$ref: "#/components/schemas/Name"}, {type: "null"}]}
        account:
          oneOf: [{$ref: "#/components/schemas/Account"}, {type: "null"}]
          description: Whose engines it may define and read. Without one it can define no command.
    Token:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Token}
        metadata: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/TokenId"}}}
        spec: {$ref: "#/components/schemas/TokenSpec", required: [admin, tenant, account]}
        status:
          type: object
          required: [created, createdBy, revoked]
          properties:
            created: {type: string, format: date-time}
            createdBy: {type: string, description: "An account, or `token ID`"}
            revoked: {type: [string, "null"], format: date-time}
            token: {type: string, pattern: "^tranche_[0-9a-f]{16}_[0-9a-f]{64}$", description: What its bearer sends}
    LogPage:
      type: object
      description: Offsets count from the first byte that the engine ever wrote
      required: [from, next, text]
      properties:
        from: {$ref: "#/components/schemas/Count", description: Later than was asked for if that part is rotated away}
        next: {$ref: "#/components/schemas/Count"}
        text: {type: string}
    Host:
      type: object
      required: [version, pid, simulate]
      properties:
        version: {type: string}
        pid: {type: integer}
        simulate: {type: [string, "null"], description: The simulated model}
    Check:
      type: object
      required: [name, verdict, detail]
      properties:
        name: {type: string}
        verdict: {enum: [ok, warning, failed]}
        detail: {type: string}
    Gpu:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Gpu}
        metadata: {type: object, required: [name], properties: {name: {type: string, description: Its UUID}}}
        spec:
          type: object
          required: [index, uuid, model, memoryTotalBytes, memoryUsableBytes, sms, smGroupSize, smGroups, leftoverSms]
          properties:
            index: {$ref: "#/components/schemas/Count", description: As in nvidia-smi}
            uuid: {type: string}
            model: {type: string}
            pciDeviceId: {type: string, examples: ["0x233010DE"]}
            computeCapability: {type: string, examples: ["9.0"]}
            driverVersion: {type: string}
            cudaVersion: {type: string, description: The latest that the driver runs}
            memoryTotalBytes: {$ref: "#/components/schemas/Count"}
            memoryUsableBytes: {$ref: "#/components/schemas/Count", description: Less what the driver keeps}
            sms: {$ref: "#/components/schemas/Count"}
            smGroupSize: {$ref: "#/components/schemas/Count", description: 0 where the card cannot be fenced}
            smGroups: {$ref: "#/components/schemas/Count"}
            leftoverSms: {$ref: "#/components/schemas/Count"}
        status:
          type: object
          required: [state, reason, memoryUsedBytes, memoryReservedBytes, memoryOutsideBytes, memoryUnreservedBytes,
                     computeRequestedPercent, partitions, busyPercent, smActivityPercent, dramBandwidthPercent, simulated]
          properties:
            state: {enum: [Ready, Unavailable]}
            reason: {type: string}
            memoryUsedBytes: {type: [integer, "null"]}
            memoryReservedBytes: {$ref: "#/components/schemas/Count", description: The partitions' limits}
            memoryOutsideBytes: {$ref: "#/components/schemas/Count", description: Held outside any partition's limit}
            memorySetAsideBytes: {$ref: "#/components/schemas/Count", description: The configured reserve}
            memoryUnreservedBytes: {$ref: "#/components/schemas/Count", description: The most that would be admitted}
            computeRequestedPercent: {type: number}
            partitions: {$ref: "#/components/schemas/Count"}
            busyPercent: {$ref: "#/components/schemas/Reading"}
            smActivityPercent: {$ref: "#/components/schemas/Reading"}
            dramBandwidthPercent: {$ref: "#/components/schemas/Reading"}
            smOccupancyPercent: {$ref: "#/components/schemas/Reading"}
            powerWatts: {$ref: "#/components/schemas/Figure"}
            powerLimitWatts: {$ref: "#/components/schemas/Figure"}
            temperatureCelsius: {$ref: "#/components/schemas/Figure"}
            mig: {oneOf: [{$ref: "#/components/schemas/Mig"}, {type: "null"}], description: Null where it has none}
            simulated: {type: boolean}
    Mig:
      type: object
      required: [enabled, handedOver, reason, profiles, instances]
      properties:
        enabled: {type: boolean}
        handedOver: {type: boolean}
        reason: {type: string, description: "Why Tranche makes no instances here, if so"}
        profiles:
          type: array
          description: Empty where the driver does not give them to the daemon's account
          items:
            type: object
            required: [name, id, computeSlices, memorySlices, sms, memoryUsableBytes, most, starts]
            properties:
              name: {type: string}
              id: {$ref: "#/components/schemas/Count"}
              computeSlices: {$ref: "#/components/schemas/Count"}
              memorySlices: {$ref: "#/components/schemas/Count"}
              sms: {$ref: "#/components/schemas/Count"}
              memoryUsableBytes: {$ref: "#/components/schemas/Count"}
              most: {$ref: "#/components/schemas/Count", description: On one card}
              starts: {type: array, items: {$ref: "#/components/schemas/Count"}, description: In memory slices}
        instances:
          type: array
          items:
            type: object
            required: [id, profile, start, computeSlices, memoryUsableBytes, memoryUsedBytes, origin, computeInstances,
                       partitions]
            properties:
              id: {$ref: "#/components/schemas/Count"}
              profile: {type: string}
              computeSlices: {$ref: "#/components/schemas/Count"}
              memoryUsableBytes: {$ref: "#/components/schemas/Count"}
              memoryUsedBytes: {$ref: "#/components/schemas/Count"}
              start: {type: [integer, "null"]}
              origin: {enum: [foreign, on-demand, declared]}
              computeInstances:
                type: array
                items:
                  type: object
                  required: [id, slices, sms, uuid]
                  properties:
                    id: {$ref: "#/components/schemas/Count"}
                    slices: {$ref: "#/components/schemas/Count"}
                    sms: {$ref: "#/components/schemas/Count"}
                    uuid: {type: string}
              partitions: {type: array, items: {type: string}}
    MigLayout:
      type: object
      additionalProperties: false
      required: [gpu, enabled]
      properties:
        gpu: {$ref: "#/components/schemas/Count"}
        enabled: {type: boolean}
        devices:
          type: object
          description: How many of each profile, at most 16 in all
          additionalProperties: {type: integer, minimum: 0, maximum: 16}
          examples: [{3g.40gb: 1, 1c.3g.40gb: 3}]
    Advice:
      type: object
      required: [isolation, wholeCard, gpus, profile, reasons, shared, refusal, simulated]
      properties:
        isolation: {enum: [timeslice, mps, mig, mig-mps, null], description: Null if it could never start}
        wholeCard: {type: boolean}
        gpus: {type: array, items: {$ref: "#/components/schemas/Count"}}
        profile: {type: [string, "null"]}
        reasons: {type: array, items: {type: string}}
        shared: {type: string}
        refusal: {type: string, description: "Why it cannot start now, or at all"}
        simulated: {type: boolean}
    Tenant:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Tenant}
        metadata: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/Name"}}}
        spec: {$ref: "#/components/schemas/TenantSpec", required: [quota]}
        status:
          type: object
          required: [source, resourceVersion, memoryReservedBytes, computeRequestedPercent, partitions]
          properties:
            source: {enum: [built-in, config, manifest]}
            resourceVersion: {$ref: "#/components/schemas/ResourceVersion"}
            memoryReservedBytes: {$ref: "#/components/schemas/Count"}
            computeRequestedPercent: {type: number}
            partitions: {$ref: "#/components/schemas/Count"}
    TenantSpec:
      type: object
      properties:
        weight: {type: integer, minimum: 1, maximum: 1000, default: 1, description: Its share of spare compute}
        users:
          type: array
          maxItems: 1000
          description: The Unix accounts that act as this tenant. A daemon that is not root refuses all but its own.
          items: {anyOf: [{$ref: "#/components/schemas/Account"}, {const: "*", description: Every account}]}
        quota:
          type: object
          properties:
            memory: {$ref: "#/components/schemas/Size"}
            compute: {$ref: "#/components/schemas/Share"}
            partitions: {$ref: "#/components/schemas/Count"}
    TenantManifest:
      type: object
      additionalProperties: false
      required: [apiVersion, kind, metadata]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Tenant}
        metadata: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/Name"}}}
        spec: {$ref: "#/components/schemas/TenantSpec"}
        status: {$ref: "#/components/schemas/GivenStatus"}
    Applied:
      type: object
      required: [items, dryRun, simulated]
      properties:
        dryRun: {type: boolean}
        simulated: {type: boolean}
        items:
          type: array
          items:
            type: object
            required: [kind, name, action, differences, state, gpus, reason]
            properties:
              kind: {enum: [Tenant, Partition]}
              name: {$ref: "#/components/schemas/Name"}
              action: {enum: [created, changed, unchanged]}
              differences: {type: array, items: {type: string}}
              state: {enum: [Pending, Starting, Running, Stopping, Stopped, Failed, null], description: Null for a tenant}
              gpus: {type: array, items: {$ref: "#/components/schemas/Count"}}
              reason: {type: string}
              warnings: {type: array, items: {type: string}}
    PartitionManifest:
      type: object
      additionalProperties: false
      required: [metadata, spec]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Partition}
        metadata: {$ref: "#/components/schemas/PartitionMetadata"}
        spec: {$ref: "#/components/schemas/PartitionSpec"}
        status: {$ref: "#/components/schemas/GivenStatus"}
    PartitionMetadata:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        tenant:
          $ref: "#/components/schemas/Name"
          default: default
          description: For a caller that does not act as `default`, that name stands for its only tenant
        uid: {type: string, readOnly: true}
    PartitionSpec:
      type: object
      description: Sizes and shares are for each GPU
      additionalProperties: false
      required: [memory]
      properties:
        memory:
          oneOf:
            - {$ref: "#/components/schemas/Size", description: Sets both}
            - type: object
              additionalProperties: false
              minProperties: 1
              properties: {request: {$ref: "#/components/schemas/Size"}, limit: {$ref: "#/components/schemas/Size"}}
        compute:
          oneOf:
            - {$ref: "#/components/schemas/Share", description: Sets the request}
            - type: object
              additionalProperties: false
              properties: {request: {$ref: "#/components/schemas/Share"}, limit: {$ref: "#/components/schemas/Share"}}
        priority: {enum: [latency, standard, batch], default: standard}
        trust: {enum: [trusted, untrusted, regulated], default: trusted, description: Only trusted work can be a run}
        isolation: {enum: [auto, timeslice, mps, mig, mig-mps], default: auto}
        gpus:
          type: object
          additionalProperties: false
          properties:
            count: {type: integer, minimum: 1, maximum: 16, default: 1}
            select: {type: string, description: "An index, a UUID or a model"}
            visible: {type: string, description: The caller's CUDA_VISIBLE_DEVICES}
            profile: {type: string, description: Of MIG, examples: [3g.40gb, 1c.3g.40gb]}
            start: {type: integer, minimum: 0, maximum: 63, description: The first memory slice of that instance}
            pool: {type: string, description: An MPS pool from the daemon's configuration}
        account:
          $ref: "#/components/schemas/Account"
          description: Whose processes it holds. Only an admin that gives no token may name another than its own.
        engine: {$ref: "#/components/schemas/EngineSpec"}
        serving: {$ref: "#/components/schemas/ServingSpec"}
        suspendAfter:
          $ref: "#/components/schemas/Duration"
          description: It is suspended after this long idle, or sooner to make room, and wakes on demand. At least 1s.
        rightsize: {$ref: "#/components/schemas/RightsizeSpec"}
        pod: {$ref: "#/components/schemas/PodSpec"}
    PodSpec:
      type: object
      description: Opens the partition to containers of any account. tranche-kube sets it, as an admin that gives no token.
      additionalProperties: false
      required: [name]
      properties:
        name: {type: string, pattern: "^[a-z0-9.-]{1,253}$"}
        container: {type: string, pattern: "^[a-z0-9.-]{1,253}$"}
        memo: {type: string, maxLength: 65536, description: The daemon only keeps it}
        processMemory: {$ref: "#/components/schemas/Size", description: The cap of each process}
        processThreadPercent: {type: integer, minimum: 1, maximum: 100, description: MPS's limit for each process}
    RightsizeSpec:
      type: object
      description: Lets the daemon resize what has bounds here; see docs/autosizing.md
      additionalProperties: false
      properties:
        memory:
          type: object
          additionalProperties: false
          required: [max]
          properties: {min: {$ref: "#/components/schemas/Size"}, max: {$ref: "#/components/schemas/Size"}}
        compute:
          type: object
          additionalProperties: false
          required: [max]
          properties: {min: {$ref: "#/components/schemas/Share"}, max: {$ref: "#/components/schemas/Share"}}
        lookback: {$ref: "#/components/schemas/Duration", default: 24h}
        coolDown: {$ref: "#/components/schemas/Duration", default: 10m}
        window: {type: string, description: When it may shrink, examples: ["22:00-06:00"]}
        lowerLimit: {type: boolean, default: false}
    ServingSpec:
      type: object
      description: Puts a declared partition behind the gateway. It needs either `url` or an engine, and not both.
      additionalProperties: false
      required: [models]
      properties:
        models:
          type: array
          minItems: 1
          maxItems: 64
          uniqueItems: true
          items: {type: string, minLength: 1, maxLength: 256, description: "In bytes, and with no control character"}
        url: {type: string, maxLength: 2048, description: Of an engine that something else starts}
        apiKeyFile: {type: string, pattern: "^/", description: Holds the key that the engine asks for}
        tenants:
          type: array
          maxItems: 1000
          uniqueItems: true
          description: Who may call it. Without any, its owner may.
          items: {anyOf: [{$ref: "#/components/schemas/Name"}, {const: "*", description: Every tenant}]}
        slo:
          type: object
          additionalProperties: false
          properties: {ttft: {$ref: "#/components/schemas/Duration"}, tpot: {$ref: "#/components/schemas/Duration"}}
        maxConcurrent: {type: integer, minimum: 1, maximum: 100000, default: 256}
        overload: {enum: [defer, reject], default: defer}
        maxWait: {$ref: "#/components/schemas/Duration", default: 1m, description: From 1ms to 1h}
        maxQueued: {type: integer, minimum: 0, maximum: 100000, default: 1024, description: Of each tenant}
    EngineSpec:
      type: object
      description: A program that the daemon keeps running. Its command and environment have at most 64 KiB.
      additionalProperties: false
      required: [command]
      properties:
        command: {type: array, minItems: 1, items: {type: string}, description: "${PORT} stands for a free port"}
        env:
          type: object
          description: A value is null where the caller may not see it, and a request with such a null is refused
          propertyNames: {pattern: "^[A-Za-z_][A-Za-z0-9_]*$"}
          additionalProperties: {type: [string, "null"]}
        envFile: {type: string, pattern: "^/"}
        workingDir: {type: string, pattern: "^/"}
        ready: {type: string, pattern: "^/", maxLength: 1024, description: The HTTP path that says when it is ready}
        restart: {enum: [on-failure, always, never], default: on-failure}
        startTimeout: {$ref: "#/components/schemas/Duration", default: 10m}
        drainTimeout: {$ref: "#/components/schemas/Duration", default: 45s}
    EngineStatus:
      type: object
      required: [ready, port, pid, restarts, lastExit]
      properties:
        ready: {type: boolean}
        port: {type: [integer, "null"], description: While it runs}
        pid: {type: [integer, "null"], description: While it runs}
        restarts: {$ref: "#/components/schemas/Count"}
        lastExit: {type: [string, "null"], description: In words}
    PartitionPatch:
      type: object
      additionalProperties: false
      properties:
        spec:
          type: object
          additionalProperties: false
          properties:
            memory:
              oneOf:
                - {$ref: "#/components/schemas/Size", description: Sets the request and the limit}
                - type: object
                  additionalProperties: false
                  properties:
                    request: {$ref: "#/components/schemas/Size"}
                    limit: {$ref: "#/components/schemas/Size"}
            compute:
              oneOf:
                - {$ref: "#/components/schemas/Share", description: "Sets the request, and keeps the limit"}
                - {type: "null", description: Drops both}
                - type: object
                  additionalProperties: false
                  properties:
                    request:
                      oneOf: [{$ref: "#/components/schemas/Share"}, {type: "null"}]
                      description: 0% is no request. Null is the default of the priority class, which is 50% for latency.
                    limit:
                      oneOf: [{$ref: "#/components/schemas/Share"}, {type: "null"}]
                      description: 100% and null are no limit
    Partition:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Partition}
        metadata: {$ref: "#/components/schemas/PartitionMetadata"}
        spec: {$ref: "#/components/schemas/PartitionSpec"}
        status:
          type: object
          required: [state, reason, created, isolation, gpus, memoryUsedBytes, computeUsedPercent, active,
                     throttledSeconds, processes, refusals, unfencedLaunches, warnings, simulated, generation,
                     resourceVersion, account, successor, engine]
          properties:
            state:
              enum: [Pending, Starting, Running, Suspended, Stopping, Stopped, Failed]
              description: A Pending one has no GPUs or tier yet. Stopped and Failed are for an engine that has ended.
            suspension:
              type: [object, "null"]
              description: From the start of a suspend until the end of the resume
              required: [phase, hostBytes, residentBytes, wakesOnDemand, stranded]
              properties:
                phase: {enum: [Suspending, Suspended, Resuming]}
                hostBytes: {$ref: "#/components/schemas/Count", description: That have moved to the host}
                residentBytes: {$ref: "#/components/schemas/Count", description: That are on its GPUs}
                wakesOnDemand: {type: boolean, description: "Its next CUDA call wakes it, as one does not after `suspend`"}
                stranded: {type: boolean, description: "It is wanted, and no room can be made for it now"}
            generation: {type: integer, minimum: 1, description: Rises with each change to its spec}
            resourceVersion: {$ref: "#/components/schemas/ResourceVersion"}
            account: {type: string, description: That its processes run as}
            successor:
              type: [string, "null"]
              description: It lasts until the engine of this partition, which has its old name, is ready
            engine: {oneOf: [{$ref: "#/components/schemas/EngineStatus"}, {type: "null"}]}
            declared: {type: boolean, description: "It comes from `apply`, and lasts until it is deleted"}
            waiter:
              type: [object, "null"]
              description: The process that queued it
              properties: {pid: {type: integer}, startTicks: {type: integer}}
            reason: {type: string, description: "Why it is stopping, or why it is not under MPS"}
            created: {type: string, format: date-time}
            isolation: {enum: [timeslice, mps, mig, mig-mps]}
            gpus:
              type: array
              description: In the order in which the partition numbers them
              items: {$ref: "#/components/schemas/Placement"}
            memoryUsedBytes: {$ref: "#/components/schemas/Count", description: Over all of its GPUs}
            computeUsedPercent: {$ref: "#/components/schemas/Reading", description: The mean over its GPUs}
            active: {type: boolean, description: It is launching work now}
            throttledSeconds:
              type: number
              minimum: 0
              description: How long its launches have waited for a turn or a limit, in all
            processes: {$ref: "#/components/schemas/Count", description: That have initialised CUDA}
            refusals: {$ref: "#/components/schemas/Count", description: Requests answered with out-of-memory}
            swaps: {$ref: "#/components/schemas/Count", description: Suspends under this daemon}
            pinnedBytes: {$ref: "#/components/schemas/Count", description: "Of its copy on the host, under suspendPinned"}
            unfencedLaunches: {$ref: "#/components/schemas/Count", description: That could not run on the fence}
            warnings: {type: array, items: {type: string}, description: From admission}
            simulated: {type: boolean}
    Placement:
      type: object
      required: [index, uuid, memoryRequestBytes, memoryLimitBytes, memoryUsedBytes, memoryExcessBytes, requestedSms,
                 sms, fence, busyPercent, computeUsedPercent, timeShare]
      properties:
        index: {$ref: "#/components/schemas/Count", description: On the host}
        uuid: {type: string}
        memoryRequestBytes: {$ref: "#/components/schemas/Count"}
        memoryLimitBytes: {$ref: "#/components/schemas/Count"}
        memoryUsedBytes: {$ref: "#/components/schemas/Count"}
        memoryExcessBytes: {$ref: "#/components/schemas/Count", description: What it has yet to free after a shrink}
        memoryBorrowedBytes: {$ref: "#/components/schemas/Count", description: What it uses above its request}
        requestedSms: {$ref: "#/components/schemas/Count", description: The compute request after rounding}
        sms: {$ref: "#/components/schemas/Count", description: That its kernels may run on}
        lentSms: {$ref: "#/components/schemas/Count", description: "Of its request, that active neighbours may use"}
        borrowedSms: {$ref: "#/components/schemas/Count", description: "Beyond its request, that it may use while active"}
        fence:
          type: [array, "null"]
          description: Its SM groups by number, where the number after the last group is the leftover SMs
          items: {$ref: "#/components/schemas/Count"}
        busyPercent:
          $ref: "#/components/schemas/Reading"
          description: The part of the last second in which it had work on this GPU
        computeUsedPercent:
          $ref: "#/components/schemas/Reading"
          description: That time, weighted by the share of the SMs that it could use
        timeShare:
          oneOf: [{$ref: "#/components/schemas/Share"}, {type: "null"}]
          description: Its share of the GPU's time while partitions take turns, and otherwise null
        instance:
          type: object
          description: Its MIG instance. Absent on a whole card.
          required: [uuid, profile, start, id, computeSlices, computeInstanceId, memoryUsableBytes, sms, cardSms]
          properties:
            uuid: {type: string}
            profile: {type: string}
            start: {type: [integer, "null"]}
            id: {$ref: "#/components/schemas/Count"}
            computeSlices: {$ref: "#/components/schemas/Count"}
            computeInstanceId: {$ref: "#/components/schemas/Count"}
            memoryUsableBytes: {$ref: "#/components/schemas/Count"}
            sms: {$ref: "#/components/schemas/Count"}
            cardSms: {$ref: "#/components/schemas/Count"}
        boostSms:
          type: integer
          minimum: 1
          description: What it has taken back from lower priorities to meet its TPOT target. Absent if that is nothing.
    LaunchSpec:
      type: object
      required: [directory, preload, libraryPath, clearPrefixes, environment, mounts, devices]
      properties:
        directory: {type: string, description: The partition's}
        preload: {type: string, description: Goes at the end of LD_PRELOAD}
        libraryPath: {type: [string, "null"], description: Goes at the start of LD_LIBRARY_PATH}
        clearPrefixes:
          type: array
          description: Inherited variables that start with one of these are dropped
          items: {type: string}
        environment: {type: object, additionalProperties: {type: string}}
        mounts:
          type: array
          items:
            type: object
            required: [hostPath, containerPath, readOnly]
            properties: {hostPath: {type: string}, containerPath: {type: string}, readOnly: {type: boolean}}
        devices: {type: array, items: {type: string}}
        driverLimit: {type: boolean, description: The process is to call `enter` before it uses CUDA}
    AuditRecord:
      type: object
      description: docs/audit.md lists the actions, and says how the hash is computed
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: AuditRecord}
        metadata:
          type: object
          required: [name, tenant]
          properties:
            name: {type: string, pattern: "^[0-9]+$", description: "Its number, from 1 and without gaps"}
            tenant: {type: [string, "null"]}
        spec: {type: object}
        status:
          type: object
          required: [time, actor, action, partition, partitionUid, outcome, detail, count, hash]
          properties:
            time: {type: string, format: date-time}
            actor:
              type: object
              required: [kind, account, uid, pid]
              properties:
                kind: {enum: [peer, token, remote, daemon]}
                account: {type: [string, "null"], description: "For a token its id, and for a remote one its address"}
                uid: {type: [integer, "null"]}
                pid: {type: [integer, "null"]}
            action: {type: string}
            partition: {type: [string, "null"]}
            partitionUid: {type: [string, "null"]}
            outcome: {enum: [done, warning, refused, failed]}
            detail: {type: string}
            count: {type: integer, minimum: 1, description: Above 1 where it stands for a flood of refusals}
            hash: {type: string, pattern: "^[0-9a-f]{64}$"}
    Event:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Event}
        metadata:
          type: object
          required: [name, tenant]
          properties:
            name: {type: string, pattern: "^[0-9]+$", description: Its number}
            tenant: {type: [string, "null"]}
        spec: {type: object}
        status:
          type: object
          required: [time, severity, reason, partition, partitionUid, message]
          properties:
            time: {type: string, format: date-time}
            severity: {enum: [Normal, Warning]}
            reason: {type: string}
            partition: {type: [string, "null"]}
            partitionUid: {type: [string, "null"]}
            message: {type: string}
