- id: berth-lint
  name: berth lint
  description: Finds placement mistakes in Kubernetes manifests. It needs berth on the PATH.
  entry: berth lint
  language: system
  types: [yaml]
  # Files are checked against each other.
  require_serial: true
