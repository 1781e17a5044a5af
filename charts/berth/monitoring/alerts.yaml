# Prometheus loads this file as it is. docs/operations/runbook.md says what to do about each alert.
groups:
  - name: berth
    rules:
      - alert: BerthDown
        expr: absent(berth_build_info)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica of Berth is being scraped.
      - alert: BerthHasNoLeader
        expr: max(berth_leader) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No replica leads, so nodes, status and scaling stand still.
      - alert: BerthPodsMissProfiles
        # The series begins at the first failure, which is then no increase.
        expr: >-
          sum(increase(apiserver_admission_webhook_fail_open_count{name=~".+\\.hooks\\.berth\\.dev", name!~"(policy|joining-node|eviction)-.*"}[5m])) > 0
          or sum(apiserver_admission_webhook_fail_open_count{name=~".+\\.hooks\\.berth\\.dev", name!~"(policy|joining-node|eviction)-.*"}
            unless apiserver_admission_webhook_fail_open_count offset 5m) > 0
        labels: {severity: warning}
        annotations:
          summary: The API server admitted pods without an answer from Berth.
      - alert: BerthPodsRefused
        expr: sum(increase(apiserver_admission_webhook_rejection_count{name=~".+\\.hooks\\.berth\\.dev", error_type="calling_webhook_error"}[2m])) > 0
        for: 3m
        # A ReplicaSet comes to try again only this often.
        keep_firing_for: 20m
        labels: {severity: critical}
        annotations:
          summary: The API server is refusing pods because it cannot call Berth.
      - alert: BerthAdmissionSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(berth_admission_duration_seconds_bucket[5m]))) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Berth is slow to answer the API server.
      - alert: BerthCertificateExpiring
        expr: min(berth_certificate_expiry_timestamp_seconds > 0) - time() < 3 * 86400
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook's certificate expires within three days.
      - alert: BerthWritesFailing
        expr: sum by (kind) (increase(berth_api_write_errors_total[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The API server keeps refusing Berth's writes.
      - alert: BerthProfileNotReady
        expr: max by (profile) (berth_profile_ready) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A PlacementProfile is not Ready.
      - alert: BerthSidecarFailed
        expr: max by (profile) (berth_profile_sidecar_failures) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The sidecar of waitForIdle cannot run in some namespace, so new pods there go without it.
      - alert: BerthPoolNotReady
        expr: max by (pool) (berth_pool_ready) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A PlacementPool is not Ready.
      - alert: BerthSchedulerDown
        expr: max by (policy) (berth_scheduler_condition{condition="Ready"}) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No scheduler is known to be running a SchedulerPolicy.
      - alert: BerthSchedulerPolicyNotAccepted
        expr: max by (policy) (berth_scheduler_condition{condition="Accepted"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A scheduler is not running the configuration of its policy.
      - alert: BerthCallsInterrupted
        expr: sum by (profile) (increase(berth_load_interrupted_pods_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: Pods ended with calls in flight.
      - alert: BerthEvictionTimedOut
        expr: sum by (profile) (increase(berth_evictions_total{result="timed_out"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: An eviction was left to Kubernetes, since its pod could not be spared in time.
