# A master with four slices on KubeRay: see docs/reference/slices.md. It takes the place of the master in
# cluster.yaml, and needs an image that was built with EXTRAS=ray.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: byzmd-shared-runs}
    spec:
      accessModes: [ReadWriteMany] # Every slice writes its own part of the checkpoint.
      resources: {requests: {storage: 100Gi}}

  # Without this file in its home folder, Ray's head asks the clouds' metadata addresses where it runs.
  - apiVersion: v1
    kind: ConfigMap
    metadata: {name: byzmd-ray-home}
    data: {ray_bootstrap_config.yaml: "{}"}

  - apiVersion: ray.io/v1
    kind: RayCluster
    metadata: {name: byzmd}
    spec:
      headGroupSpec:
        rayStartParams: {num-cpus: "0", include-dashboard: "false"}
        template:
          metadata:
            labels: &member {app.kubernetes.io/part-of: byzmd-ray}
          spec: &pod
            automountServiceAccountToken: false
            enableServiceLinks: false
            securityContext:
              runAsNonRoot: true
              fsGroup: 10001
              fsGroupChangePolicy: OnRootMismatch # Or each mount opens the files to the group.
              seccompProfile: {type: RuntimeDefault}
            containers:
              - &container
                name: ray
                image: byzmd
                imagePullPolicy: IfNotPresent
                env:
                  - {name: RAY_AUTH_MODE, value: token}
                  - name: RAY_AUTH_TOKEN
                    valueFrom: {secretKeyRef: {name: byzmd-ray, key: token}}
                  - {name: RAY_USAGE_STATS_ENABLED, value: "0"}
                  # The head would still report that its statistics are off. This is no URL.
                  - {name: RAY_USAGE_STATS_REPORT_URL, value: nowhere}
                  - {name: HOME, value: /tmp}
                  - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
                  - {name: BYZMD_SLICE_ADDRESS, value: "$(POD_IP):50100"} # Only a slice reads it.
                ports: [{name: gcs, containerPort: 6379}]
                # KubeRay's own probes need wget and Ray's dashboard, which the image lacks.
                readinessProbe: &gcs {tcpSocket: {port: 6379}, initialDelaySeconds: 10}
                livenessProbe: *gcs
                resources:
                  requests: {cpu: "1", memory: 2Gi}
                  limits: {cpu: "1", memory: 2Gi}
                securityContext:
                  allowPrivilegeEscalation: false
                  capabilities: {drop: [ALL]}
                volumeMounts:
                  - {name: cluster, mountPath: /cluster, readOnly: true}
                  - {name: job, mountPath: /job, readOnly: true}
                  - {name: runs, mountPath: /runs}
                  - name: home
                    mountPath: /tmp/ray_bootstrap_config.yaml
                    subPath: ray_bootstrap_config.yaml
            volumes:
              - {name: cluster, secret: {secretName: byzmd-master, defaultMode: 288}} # 0440
              - {name: job, configMap: {name: byzmd-job}}
              - {name: runs, persistentVolumeClaim: {claimName: byzmd-shared-runs}}
              - {name: home, configMap: {name: byzmd-ray-home}}
      workerGroupSpecs:
        - groupName: slices
          replicas: 4
          minReplicas: 4
          maxReplicas: 4
          rayStartParams: {node-manager-port: "6380", object-store-memory: "2000000000"}
          template:
            metadata: {labels: *member}
            spec:
              <<: *pod
              containers:
                - <<: *container
                  ports: []
                  readinessProbe: &raylet {tcpSocket: {port: 6380}, initialDelaySeconds: 10}
                  livenessProbe: *raylet
                  resources:
                    requests: {cpu: "2", memory: 16Gi}
                    limits: {cpu: "2", memory: 16Gi}

  - apiVersion: v1
    kind: Service
    metadata: {name: byzmd-master}
    spec:
      clusterIP: None
      selector: {app.kubernetes.io/name: byzmd-master}
      ports: [{name: grpc, port: 50051}]

  # The coordinator joins the cluster as a node that offers no CPU, so no slice is placed on it.
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: byzmd-master}
    spec:
      podReplacementPolicy: Failed # Never two masters on one run folder.
      template:
        metadata:
          labels: {<<: *member, app.kubernetes.io/name: byzmd-master}
        spec:
          <<: *pod
          restartPolicy: Never
          containers:
            - <<: *container
              name: master
              command:
                - sh
                - -c
                - >-
                  ray start --address=byzmd-head-svc:6379 --num-cpus=0 &&
                  exec byzmd master /job/job.toml --resume --out=/runs/first --cluster=/cluster
                  --slices=4 --ray=byzmd-head-svc:6379
              ports: [{name: grpc, containerPort: 50051}]
              readinessProbe: {tcpSocket: {port: grpc}}
              livenessProbe: {tcpSocket: {port: grpc}, initialDelaySeconds: 60, failureThreshold: 90}
              resources: {requests: {cpu: "1", memory: 8Gi}}

  # Whoever reaches one of Ray's ports can run code there. Workers get byzmd's own ports only.
  # The pods themselves reach only each other and DNS, whatever a later Ray may want to call.
  - apiVersion: networking.k8s.io/v1
    kind: NetworkPolicy
    metadata: {name: byzmd-ray}
    spec:
      podSelector: {matchLabels: *member}
      policyTypes: [Ingress, Egress]
      ingress:
        - from: [{podSelector: {matchLabels: *member}}]
        - ports: [{port: 50051}, {port: 50100, endPort: 50103}]
      egress:
        - to: [{podSelector: {matchLabels: *member}}]
        - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
