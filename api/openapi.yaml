openapi: 3.1.0
info:
  title: Tranche control API
  version: v1
  license: {name: Apache-2.0, identifier: Apache-2.0}
  description: |
    Served on the Unix socket `api.sock` in the daemon's state directory, one request a connection. The kernel's peer
    credentials must name the daemon's own account or root; anyone else gets 403.

    A request has 10 s to arrive (408), a header of at most 8 KiB (431), and a body of at most 1 MiB (413) that is
    nested at most 16 deep (400). Unknown keys and query parameters are refused. Replies may gain keys.
servers:
  - url: /api/v1
paths:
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
          content: {application/json: {schema: {$ref: "#/components/schemas/Tenant"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deleteTenant
      summary: Remove a tenant that was declared, and has no partitions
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
      summary: Admit a partition
      description: |
        The reply follows the commit. The partition then lasts while someone holds an open-file-description lock on
        the first byte of `keepers` in its directory, as `tranche run` does. Until that lock is first taken, it lasts
        while the calling process lives, for at most 30 s. A request that does not fit gets 409.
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
      requestBody:
        required: true
        content:
          application/json: {schema: {$ref: "#/components/schemas/PartitionPatch"}}
          application/merge-patch+json: {schema: {$ref: "#/components/schemas/PartitionPatch"}}
      responses:
        "200":
          description: Resized
          content: {application/json: {schema: {$ref: "#/components/schemas/Partition"}}}
        default: {$ref: "#/components/responses/Problem"}
    delete:
      operationId: deletePartition
      summary: Stop a partition's processes in the safe order, and remove it
      parameters:
        - name: uid
          in: query
          description: Given by the partition's owner, to release this partition and not a later one of the same name
          schema: {type: string}
      responses:
        "204": {description: It and its processes are gone}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/launch:
    parameters: [{$ref: "#/components/parameters/name"}]
    get:
      operationId: getLaunchSpec
      summary: How to start a process in the partition
      responses:
        "200":
          description: OK
          content: {application/json: {schema: {$ref: "#/components/schemas/LaunchSpec"}}}
        default: {$ref: "#/components/responses/Problem"}
  /partitions/{name}/signal:
    parameters: [{$ref: "#/components/parameters/name"}]
    post:
      operationId: signalProcess
      summary: Signal one of the partition's processes, detaching it from MPS first if the signal will end it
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
  /audit:
    get:
      operationId: listAuditRecords
      summary: A page of the audit log, oldest first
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
      summary: Stop every partition and MPS, and exit
      responses:
        "204": {description: All else has stopped and the daemon exits next}
        default: {$ref: "#/components/responses/Problem"}
components:
  parameters:
    name: {name: name, in: path, required: true, schema: {$ref: "#/components/schemas/Name"}}
  responses:
    Problem:
      description: >
        400 for a request that is wrong in itself, 403 for another account, 404 for what does not exist, 409 for what
        cannot be granted here and now, 500 for a failed system call or database, and 503 while shutting down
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
    Reading: {type: [number, "null"], minimum: 0, maximum: 100, description: Null where it is unknown}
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
            memoryUnreservedBytes: {$ref: "#/components/schemas/Count", description: The most that would be admitted}
            computeRequestedPercent: {type: number}
            partitions: {$ref: "#/components/schemas/Count"}
            busyPercent: {$ref: "#/components/schemas/Reading"}
            smActivityPercent: {$ref: "#/components/schemas/Reading"}
            dramBandwidthPercent: {$ref: "#/components/schemas/Reading"}
            simulated: {type: boolean}
    Tenant:
      type: object
      required: [apiVersion, kind, metadata, spec, status]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Tenant}
        metadata: {type: object, required: [name], properties: {name: {$ref: "#/components/schemas/Name"}}}
        spec: {$ref: "#/components/schemas/TenantSpec", required: [quota, weight]}
        status:
          type: object
          required: [source, memoryReservedBytes, computeRequestedPercent, partitions]
          properties:
            source: {enum: [built-in, config, manifest]}
            memoryReservedBytes: {$ref: "#/components/schemas/Count"}
            computeRequestedPercent: {type: number}
            partitions: {$ref: "#/components/schemas/Count"}
    TenantSpec:
      type: object
      properties:
        weight: {type: integer, minimum: 1, maximum: 1000, description: Its share of spare compute}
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
        status: {type: object, description: Ignored}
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
              state: {enum: [Pending, Running, Stopping, null], description: Null for a tenant}
              gpus: {type: array, items: {$ref: "#/components/schemas/Count"}}
              reason: {type: string}
    PartitionManifest:
      type: object
      additionalProperties: false
      required: [metadata, spec]
      properties:
        apiVersion: {const: tranche/v1}
        kind: {const: Partition}
        metadata: {$ref: "#/components/schemas/PartitionMetadata"}
        spec: {$ref: "#/components/schemas/PartitionSpec"}
        status: {description: Ignored}
    PartitionMetadata:
      type: object
      additionalProperties: false
      required: [name]
      properties:
        name: {$ref: "#/components/schemas/Name"}
        tenant: {$ref: "#/components/schemas/Name", default: default}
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
        trust: {enum: [trusted, untrusted, regulated], default: trusted, description: Only trusted is admitted}
        isolation: {enum: [auto, timeslice, mps, mig, mig-mps], default: auto, description: MIG tiers are refused}
        gpus:
          type: object
          additionalProperties: false
          properties:
            count: {type: integer, minimum: 1, maximum: 16, default: 1}
            select: {type: string, description: "An index, a UUID or a model"}
            visible: {type: string, description: The caller's CUDA_VISIBLE_DEVICES}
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
                     throttledSeconds, processes, refusals, unfencedLaunches, warnings, simulated]
          properties:
            state: {enum: [Pending, Starting, Running, Stopping], description: A Pending one has no GPUs or tier yet}
            declared: {type: boolean, description: "It comes from `apply`, and lasts until it is deleted"}
            waiter:
              type: [object, "null"]
              description: The process that queued it
              properties: {pid: {type: integer}, startTicks: {type: integer}}
            reason: {type: string, description: "Why it is stopping, or why it is not under MPS"}
            created: {type: string, format: date-time}
            isolation: {enum: [timeslice, mps]}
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
        requestedSms: {$ref: "#/components/schemas/Count", description: The compute request after rounding}
        sms: {$ref: "#/components/schemas/Count", description: That its kernels may run on}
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
                kind: {enum: [peer, daemon]}
                account: {type: [string, "null"]}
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
