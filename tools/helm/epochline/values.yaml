# Tells this release from the others that it replicates with. Node N gets the server id 10 * id + N.
id: 1

# 1 is a lone server. 2 to 4 make a cluster, with an arbiter if the number is even. It cannot change later.
dataNodes: 1

replication:
  # primary: follows nobody. replica: a read-only copy of the source.
  # peer: writes too, as the second half of a pair or as one more member of the source's circle.
  role: primary
  source:
    # Another release of this chart, in this Kubernetes cluster...
    release: ""
    namespace: ""
    dataNodes: 1
    # ...or HOST:PORT of each node of any source, MySQL included.
    addresses: []
    user: root
    # The secret with that password. By default existingSecret below, or else the one that the source's release made.
    existingSecret: ""
    secretKey: root-password
  # HOST:PORT at which the others reach each of this release's nodes, if not by its name in this Kubernetes cluster.
  ownAddresses: []
  # By default VERIFY_CA with tls.existingSecret, and otherwise REQUIRED.
  sslMode: ""
  # How long the join waits for servers to answer.
  waitSeconds: 600

# A secret with the keys root-password and, for a cluster, cluster-secret. By default one is made.
existingSecret: ""

tls:
  # A secret with tls.crt, tls.key and ca.crt. By default each node makes a certificate.
  existingSecret: ""
  # Refuse clients that do not use TLS.
  required: true

# More options for `epochline serve`, such as --commit-durability=epoch. An arbiter gets those of the cluster and the log.
options: []

image:
  # Build it from tools/docker/Dockerfile, and push it to a registry of yours.
  repository: epochline
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Rows may take 60% of the memory limit. Equal requests and limits let the static CPU manager give the pod its own CPUs.
resources:
  requests: {cpu: 2, memory: 4Gi}
  limits: {cpu: 2, memory: 4Gi}

storage:
  size: 50Gi
  className: ""

# The pod that joins has these resources too.
arbiter:
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 256Mi}
  storageSize: 1Gi

# For clients: it leads to any data node that is ready.
service:
  type: ClusterIP
  annotations: {}

# A service for each data node, for replicas outside this Kubernetes cluster.
nodeServices:
  enabled: false
  type: LoadBalancer
  annotations: {}

antiAffinity:
  # required: never two nodes in one place. preferred: apart where possible.
  mode: required
  topologyKey: kubernetes.io/hostname

disruptionBudget:
  enabled: true

# "::" for IPv6.
bindAddress: 0.0.0.0
clusterDomain: cluster.local
nodeSelector: {}
tolerations: []
podAnnotations: {}
