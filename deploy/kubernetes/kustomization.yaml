# kubectl apply -k deploy/kubernetes, once the two secrets exist: see docs/reference/kubernetes.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml]
images:
  - name: byzmd
    newName: byzmd # Where you pushed the image.
    newTag: latest
configMapGenerator:
  - name: byzmd-job
    files: [job.toml]
