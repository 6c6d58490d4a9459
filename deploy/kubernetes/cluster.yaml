# One list, so that the pods can share their settings by anchors.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: byzmd-runs}
    spec: &claim
      accessModes: [ReadWriteOnce]
      resources: {requests: {storage: 1Gi}}

  # Each worker's privacy ledger must outlast its pod. See docs/reference/kubernetes.md before you delete it.
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: byzmd-ledgers}
    spec: *claim

  - apiVersion: v1
    kind: Service
    metadata: {name: byzmd-master}
    spec:
      clusterIP: None
      selector: {app.kubernetes.io/name: byzmd-master}
      ports: [{name: grpc, port: 50051}]

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: byzmd-master}
    spec:
      podReplacementPolicy: Failed # Never two masters on one run folder.
      podFailurePolicy:
        rules:
          - &evicted {action: Ignore, onPodConditions: [{type: DisruptionTarget, status: "True"}]}
      template:
        metadata:
          labels: {app.kubernetes.io/name: byzmd-master}
        spec: &pod
          restartPolicy: Never
          automountServiceAccountToken: false
          enableServiceLinks: false
          securityContext: &unprivileged
            runAsNonRoot: true
            fsGroup: 10001
            fsGroupChangePolicy: OnRootMismatch # Or each mount opens the files to the group.
            seccompProfile: {type: RuntimeDefault}
          containers:
            - name: master
              image: byzmd
              imagePullPolicy: IfNotPresent
              # --resume starts an empty folder afresh, and otherwise goes on from its checkpoint.
              command: [byzmd, master, /job/job.toml, --resume, --out=/runs/first, --dashboard=8080]
              env: [{name: BYZMD_CLUSTER, value: /cluster}]
              ports: [{name: grpc, containerPort: 50051}]
              # Kubernetes' own gRPC probe cannot show a client certificate.
              startupProbe: {tcpSocket: {port: grpc}, periodSeconds: 2, failureThreshold: 150}
              readinessProbe: {tcpSocket: {port: grpc}}
              livenessProbe:
                exec: {command: [byzmd, status, "127.0.0.1:50051"]}
                periodSeconds: 60
                timeoutSeconds: 30
              resources: {requests: {cpu: 500m, memory: 512Mi}}
              securityContext: &confined
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: {drop: [ALL]}
              volumeMounts:
                - {name: cluster, mountPath: /cluster, readOnly: true}
                - {name: job, mountPath: /job, readOnly: true}
                - {name: runs, mountPath: /runs/first, subPath: first}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: cluster, secret: {secretName: byzmd-master, defaultMode: 288}} # 0440
            - {name: job, configMap: {name: byzmd-job}}
            - &runs {name: runs, persistentVolumeClaim: {claimName: byzmd-runs}}
            - &tmp {name: tmp, emptyDir: {}}

  # Of the secret with all the invites, a pod mounts only its own, by the JOB_COMPLETION_INDEX that Kubernetes sets.
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: worker}
    spec:
      completionMode: Indexed
      completions: 7
      parallelism: 7
      backoffLimitPerIndex: 6 # One pod that keeps failing does not end the others.
      # An evicted or deleted pod is replaced once it has ended, and however often that happens.
      podReplacementPolicy: Failed
      podFailurePolicy: &comes-back
        rules: [*evicted, {action: Ignore, onExitCodes: {operator: In, values: [143]}}]
      template:
        metadata: &member-labels
          labels: &with-ledger {app.kubernetes.io/name: byzmd-worker}
        spec: &member
          <<: *pod
          affinity: # A ReadWriteOnce volume is on one node at a time.
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - {labelSelector: {matchLabels: *with-ledger}, topologyKey: kubernetes.io/hostname}
          containers:
            - &worker
              name: worker
              image: byzmd
              imagePullPolicy: IfNotPresent
              command: [byzmd, worker, --invite=/invite, --keep-seat]
              env:
                - {name: OMP_NUM_THREADS, value: "1"}
                - {name: XDG_STATE_HOME, value: /state}
                - name: JOB
                  valueFrom: {fieldRef: {fieldPath: "metadata.labels['batch.kubernetes.io/job-name']"}}
              resources: {requests: {cpu: 50m, memory: 128Mi}}
              securityContext: *confined
              volumeMounts:
                - {name: invites, mountPath: /invite, subPathExpr: $(JOB)-$(JOB_COMPLETION_INDEX).invite, readOnly: true}
                - {name: state, mountPath: /state, subPathExpr: $(JOB)-$(JOB_COMPLETION_INDEX)}
                - {name: tmp, mountPath: /tmp}
          volumes:
            - {name: invites, secret: {secretName: byzmd-invites, defaultMode: 288}}
            - {name: state, persistentVolumeClaim: {claimName: byzmd-ledgers}}
            - *tmp

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: attacker}
    spec:
      completionMode: Indexed
      completions: 3
      parallelism: 3
      podFailurePolicy: *comes-back
      template:
        metadata: *member-labels
        spec:
          <<: *member
          containers: [{<<: *worker, args: ["--attack=sign-flip:4"]}]

  - apiVersion: batch/v1
    kind: Job
    metadata: {name: injected}
    spec:
      suspend: true
      completionMode: Indexed
      completions: 2
      parallelism: 2
      template:
        metadata: *member-labels
        spec:
          <<: *member
          # Without --keep-seat: suspending this Job frees its seats.
          containers:
            - {<<: *worker, command: [byzmd, worker, --invite=/invite, "--attack=gaussian:10"]}

  # A finished master has no container to copy the run folder from.
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: byzmd-results}
    spec:
      replicas: 0
      selector: {matchLabels: &results {app.kubernetes.io/name: byzmd-results}}
      template:
        metadata: {labels: *results}
        spec:
          automountServiceAccountToken: false
          terminationGracePeriodSeconds: 1
          securityContext: *unprivileged
          containers:
            - name: results
              image: byzmd
              imagePullPolicy: IfNotPresent
              command: [sleep, infinity]
              securityContext: *confined
              volumeMounts: [{name: runs, mountPath: /runs, readOnly: true}]
          volumes: [*runs]
