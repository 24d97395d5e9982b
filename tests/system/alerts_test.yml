# SPDX-License-Identifier: GPL-2.0-only
# For promtool: each alert on series that are made up.
rule_files: [../../packaging/monitoring/alerts.yml]
tests:
  - name: one path fails
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_failed{resource="r0", local="a"}', values: 1x20}
      - {series: 'drbd_rdma_path_failed{resource="r0", local="b"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaPathFailed"}', value: 1}

  - name: all paths fail
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_failed{resource="r0", local="a"}', values: 1x20}
      - {series: 'drbd_rdma_path_failed{resource="r0", local="b"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaConnectionFailed"}', value: 1}

  - name: a path lags
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_lagging{resource="r0", local="a"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaPathLagging"}', value: 1}

  - name: a path comes and goes
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_failures_total{resource="r0", local="a"}', values: 0+1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaPathUnstable"}', value: 1}

  - name: a port loses packets
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_device_errors_total{counter="packet_seq_err"}', values: 0+600x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaPacketLoss"}', value: 1}

  - name: memory is short
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_errors_total{cause="memory"}', values: 0+1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaMemoryLimit"}', value: 1}

  - name: DRBD sleeps
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_connection_throttled_seconds_total', values: 0+30x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaThrottled"}', value: 1}

  - name: the module is gone
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_loaded_info{transport="rust", version="rust-1"}', values: 1x20}
      - {series: 'drbd_rdma_next_info{transport="c", version="9.3.3"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaFallsBack"}', value: 1}

  - name: the module has failed to load
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_loaded_info{transport="c", version="9.3.3"}', values: 1x20}
      - {series: 'drbd_rdma_next_info{transport="rust", version="rust-1"}', values: 1x20}
      - {series: 'drbd_rdma_fallback{when="now"}', values: 1x20}
      - {series: 'drbd_rdma_fallback{when="next_boot"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaFallsBack"}', value: 1}

  - name: a new kernel lacks the module
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_loaded_info{transport="rust", version="rust-1"}', values: 1x20}
      - {series: 'drbd_rdma_next_info{transport="rust", version="rust-1"}', values: 1x20}
      - {series: 'drbd_rdma_fallback{when="next_boot"}', values: 1x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaFallsBack"}', value: 1}

  - name: two disks differ
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_connection_unsynced_bytes{resource="r0"}', values: 4096x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaOutOfSync"}', value: 1}

  - name: the timer has stopped
    interval: 1m
    input_series:
      - {series: 'node_textfile_mtime_seconds{file="/a/drbd-rdma.prom"}', values: 0x20}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="DrbdRdmaMetricsStale"}', value: 1}

  - name: one failure, congestion that is handled, and an upgrade that waits
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_failed{resource="r0", local="a"}', values: 0x18 1 1}
      - {series: 'drbd_rdma_path_failures_total{resource="r0", local="a"}', values: 0x18 1 1}
      - {series: 'drbd_rdma_device_errors_total{counter="np_cnp_sent"}', values: 0+600x20}
      - {series: 'drbd_rdma_loaded_info{transport="rust", version="rust-1"}', values: 1x20}
      - {series: 'drbd_rdma_next_info{transport="rust", version="rust-2"}', values: 1x20}
      - {series: 'drbd_rdma_fallback{when="now"}', values: 0x20}
      - {series: 'drbd_rdma_connection_unsynced_bytes{resource="r0"}', values: 0x18 4096 4096}
    promql_expr_test:
      - expr: group by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []

  - name: shares
    interval: 1m
    input_series:
      - {series: 'drbd_rdma_path_sent_bytes_total{local="a"}', values: 0+180x20}
      - {series: 'drbd_rdma_path_sent_bytes_total{local="b"}', values: 0+60x20}
    promql_expr_test:
      - expr: round(100 * drbd_rdma_path:share:rate5m{local="a"})
        eval_time: 20m
        exp_samples: [{labels: '{local="a"}', value: 75}]
