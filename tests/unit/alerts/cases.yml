# Cases for the alert rules in docs/metrics.md, with one sample a minute.
rule_files: [rules.yml]
tests:
  - name: A job that never ends fires, and slow jobs that do end do not.
    interval: 1m
    input_series:
      - {series: 'ringpool_job_longest_running_seconds{pool="stuck"}', values: 0+60x10}
      - {series: 'ringpool_job_longest_running_seconds{pool="slow"}', values: 0+60x3 0+60x3 0+60x3}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingpoolJobStuck, exp_alerts: []}
      - eval_time: 7m
        alertname: RingpoolJobStuck
        exp_alerts:
          - exp_labels: {pool: stuck}
            exp_annotations: {summary: A job in stuck has run for 7m 0s}

  - name: A pool that stays full or keeps refusing fires, and a burst does not.
    interval: 1m
    input_series:
      - {series: 'ringpool_limit{pool="full"}', values: 100x12}
      - {series: 'ringpool_jobs_queued{pool="full"}', values: 100 97 100x10}
      - {series: 'ringpool_jobs_suspended{pool="full"}', values: 0x12}
      - {series: 'ringpool_jobs_rejected_total{pool="full"}', values: 0+5x12}
      - {series: 'ringpool_limit{pool="handoff"}', values: 4x12}
      - {series: 'ringpool_jobs_queued{pool="handoff"}', values: 0x12}
      - {series: 'ringpool_jobs_suspended{pool="handoff"}', values: 0x12}
      - {series: 'ringpool_jobs_rejected_total{pool="handoff"}', values: 0+5x12}
      - {series: 'ringpool_limit{pool="blocking"}', values: 100x12}
      - {series: 'ringpool_jobs_queued{pool="blocking"}', values: 100x12}
      - {series: 'ringpool_jobs_suspended{pool="blocking"}', values: 0x12}
      - {series: 'ringpool_jobs_rejected_total{pool="blocking"}', values: 0x12}
      - {series: 'ringpool_limit{pool="async"}', values: 100x12}
      - {series: 'ringpool_jobs_queued{pool="async"}', values: 0x12}
      - {series: 'ringpool_jobs_suspended{pool="async"}', values: 100x12}
      - {series: 'ringpool_limit{pool="burst"}', values: 100x12}
      - {series: 'ringpool_jobs_queued{pool="burst"}', values: 0x4 100 100 3x5}
      - {series: 'ringpool_jobs_suspended{pool="burst"}', values: 0x12}
      - {series: 'ringpool_jobs_rejected_total{pool="burst"}', values: 0x4 9x7}
    alert_rule_test:
      - {eval_time: 4m, alertname: RingpoolFull, exp_alerts: []}
      - eval_time: 10m
        alertname: RingpoolFull
        exp_alerts:
          - {exp_labels: {pool: full}, exp_annotations: {summary: full has had no room for 5 minutes}}
          - {exp_labels: {pool: handoff}, exp_annotations: {summary: handoff has had no room for 5 minutes}}
          - {exp_labels: {pool: blocking}, exp_annotations: {summary: blocking has had no room for 5 minutes}}
          - {exp_labels: {pool: async}, exp_annotations: {summary: async has had no room for 5 minutes}}
