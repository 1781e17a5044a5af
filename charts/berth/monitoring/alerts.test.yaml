# For `promtool test rules`, which `cargo xtask lint-chart` runs.
rule_files: [alerts.yaml]
tests:
  - name: nothing fires on a healthy cluster
    interval: 1m
    input_series:
      - {series: 'berth_build_info', values: 1x30}
      - {series: 'berth_leader{pod="a"}', values: 1x30}
      - {series: 'berth_leader{pod="b"}', values: 0x30}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="other.example.com"}', values: 0+1x30}
      - {series: 'apiserver_admission_webhook_rejection_count{name="selected-0.hooks.berth.dev",error_type="no_error"}', values: 0+1x30}
      - {series: 'berth_admission_duration_seconds_bucket{le="0.25"}', values: 0+9x30}
      - {series: 'berth_admission_duration_seconds_bucket{le="+Inf"}', values: 0+9x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds', values: 9000000x30}
      - {series: 'berth_api_write_errors_total{kind="node"}', values: 3x30}
      - {series: 'berth_profile_ready{profile="a"}', values: 1x30}
      - {series: 'berth_profile_sidecar_failures{profile="a"}', values: 0x30}
      - {series: 'berth_pool_ready{pool="a"}', values: 1x30}
      - {series: 'berth_scheduler_condition{policy="a",condition="Ready"}', values: 1x30}
      - {series: 'berth_scheduler_condition{policy="a",condition="Accepted"}', values: 1x30}
      - {series: 'berth_load_interrupted_pods_total{profile="a"}', values: 2x30}
      - {series: 'berth_evictions_total{profile="a",result="replaced"}', values: 0+1x30}
      - {series: 'berth_evictions_total{profile="a",result="timed_out"}', values: 1x30}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 25m, exp_samples: []}

  - name: every alert fires on its fault
    interval: 1m
    input_series:
      - {series: 'berth_leader{pod="a"}', values: 0x30}
      - {series: 'apiserver_admission_webhook_fail_open_count{name="selected-0.hooks.berth.dev"}', values: 0+1x30}
      - {series: 'apiserver_admission_webhook_rejection_count{name="required-0.hooks.berth.dev",error_type="calling_webhook_error"}', values: 0+1x30}
      - {series: 'berth_admission_duration_seconds_bucket{le="0.25"}', values: 0x30}
      - {series: 'berth_admission_duration_seconds_bucket{le="1.0"}', values: 0+9x30}
      - {series: 'berth_admission_duration_seconds_bucket{le="+Inf"}', values: 0+9x30}
      - {series: 'berth_certificate_expiry_timestamp_seconds', values: 86400x30}
      - {series: 'berth_api_write_errors_total{kind="node"}', values: 0+1x30}
      - {series: 'berth_profile_ready{profile="a"}', values: 0x30}
      - {series: 'berth_profile_sidecar_failures{profile="a"}', values: 1x30}
      - {series: 'berth_pool_ready{pool="a"}', values: 0x30}
      - {series: 'berth_scheduler_condition{policy="a",condition="Ready"}', values: 0x30}
      - {series: 'berth_scheduler_condition{policy="a",condition="Accepted"}', values: 0x30}
      - {series: 'berth_load_interrupted_pods_total{profile="a"}', values: 0+1x30}
      - {series: 'berth_evictions_total{profile="a",result="timed_out"}', values: 0+1x30}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 25m
        exp_samples: [{labels: '{}', value: 14}]

  - name: the first pods that are missed count too
    interval: 1m
    input_series:
      - {series: 'apiserver_admission_webhook_fail_open_count{name="selected-0.hooks.berth.dev"}', values: _x9 7x9}
    promql_expr_test:
      - expr: count(ALERTS{alertname="BerthPodsMissProfiles"})
        eval_time: 12m
        exp_samples: [{labels: '{}', value: 1}]
