version: 1.0
provider: {name: openfaas, gateway: "${URL}"}
functions:
  transcode:
    image: ${REGISTRY}/transcode:latest
    constraints: [pool=${POOL:-cpu}, "node.platform.os == linux", "disk != hdd", "node.role == manager"]
    environment: {write_timeout: "${TIMEOUT:-10m}", max_inflight: 1}
    labels: {com.openfaas.scale.min: 2, com.openfaas.scale.max: "4", com.openfaas.scale.zero: true}
  report:
    namespace: reports
    environment: {exec_timeout: 300}
    labels: {com.openfaas.scale.type: capacity, com.openfaas.scale.target: 10, com.openfaas.scale.max: 20}
  resize:
    environment: {write_timeout: 10 m}
    labels: {com.openfaas.scale.type: rps}
  nightly:
    environment: {write_timeout: 2h, max_inflight: 1}
    labels: {com.openfaas.scale.factor: 0}
    constraint: [pool=batch]
  hello:
    image: hello
