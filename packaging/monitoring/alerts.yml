# SPDX-License-Identifier: GPL-2.0-only
#
# Prometheus rules for the metrics of drbd-rdma(8). A node fires one alert for each cause that it
# sees, however many resources that affects. The value of such an alert is how many paths or
# connections it stands for.
groups:
  - name: drbd-rdma
    rules:
      - record: drbd_rdma_path:share:rate5m
        expr: >
          rate(drbd_rdma_path_sent_bytes_total[5m])
          / ignoring (local, peer) group_left ()
          (sum without (local, peer) (rate(drbd_rdma_path_sent_bytes_total[5m])) > 0)

      # Each path, with its local address as the label "address". That stands for a local cable.
      - record: drbd_rdma_path:address
        expr: >
          label_replace(drbd_rdma_path_failed, "address", "$1", "local", "\\[?(.*?)\\]?:[0-9]+")

      - record: drbd_rdma_connection:failed
        expr: min without (local, peer) (drbd_rdma_path_failed) == 1

      # The time is checked here, and not by the alert, so that no gap opens when its labels change.
      - record: drbd_rdma_peer:failed:2m
        expr: >
          count without (resource) (
            min without (local, peer) (min_over_time(drbd_rdma_path_failed[2m])) == 1
            and drbd_rdma_connection:failed and drbd_rdma_connection:failed offset 2m
          )

      # The node has lost several peers, and has no path up. The cause is then at the node itself.
      - record: drbd_rdma_node:isolated
        expr: >
          count without (peer_name) (count without (resource) (drbd_rdma_connection:failed)) > 1
          unless count without (resource, peer_name, local, peer) (drbd_rdma_path_up == 1)

      - alert: DrbdRdmaConnectionFailed
        expr: >
          drbd_rdma_peer:failed:2m unless ignoring (peer_name) drbd_rdma_node:isolated
          or sum without (peer_name) (drbd_rdma_peer:failed:2m) and drbd_rdma_node:isolated
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} connections to {{ or $labels.peer_name "all peers" }} have lost every path'
          description: "These connections replicate nothing. Run 'drbd-rdma doctor'."

      - alert: DrbdRdmaReplicaAway
        expr: >
          count without (resource) (
            count without (state) (drbd_rdma_connection_info{state!="Connected"})
            unless (drbd_rdma_connection:failed and ignoring (resource) drbd_rdma_peer:failed:2m)
          )
        for: 15m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} connections to {{ $labels.peer_name }} have been away for 15 minutes"
          description: "They were disconnected, or have not been started. Run 'drbd-rdma doctor'."

      # A cable that also carries a connection's only path is reported by DrbdRdmaConnectionFailed.
      - alert: DrbdRdmaPathFailed
        expr: >
          count without (resource, peer_name, local, peer) (
            drbd_rdma_path:address == 1
            unless ignoring (address, local, peer) drbd_rdma_connection:failed
            unless ignoring (resource, local, peer) (
              drbd_rdma_path:address == 1
              and ignoring (address, local, peer) count without (local, peer) (drbd_rdma_path_failed) == 1
            )
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} paths from {{ $labels.address }} have failed"
          description: "DRBD does not notice the failure while another path works. Run 'drbd-rdma doctor'."

      # A sick cable shows several symptoms. Each of the next alerts gives way to those before it.
      - record: drbd_rdma_path:unstable
        expr: >
          drbd_rdma_path:address and ignoring (address) (
            increase(drbd_rdma_path_failures_total[15m]) >= 3
            or increase(drbd_rdma_path_resends_total[15m]) >= 3
          )

      - record: drbd_rdma_path:lagging
        expr: drbd_rdma_path:address and ignoring (address) drbd_rdma_path_lagging == 1

      - record: drbd_rdma_path:failed:2m
        expr: >
          drbd_rdma_path:address == 1
          and ignoring (address) min_over_time(drbd_rdma_path_failed[2m]) == 1

      - alert: DrbdRdmaPathUnstable
        expr: >
          count without (resource, peer_name, local, peer) (
            drbd_rdma_path:unstable
            unless ignoring (resource, peer_name, local, peer) drbd_rdma_path:failed:2m
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} paths from {{ $labels.address }} fail or stall again and again"
          description: "Check the link, and the flow control of the switches."

      - alert: DrbdRdmaPathLagging
        expr: >
          count without (resource, peer_name, local, peer) (
            drbd_rdma_path:lagging
            unless ignoring (resource, peer_name, local, peer)
            (drbd_rdma_path:failed:2m or drbd_rdma_path:unstable)
          )
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} paths from {{ $labels.address }} lag"
          description: "The link loses packets or has become slow, so it carries little data. Check it."

      - alert: DrbdRdmaPacketLoss
        expr: >
          sum without (counter) (rate(drbd_rdma_device_errors_total{
            counter=~"(?i).*(seq(uence)?.err|out.of.(seq|order)|ack_timeout|retry_err|retrans|symbol_error).*|RTO"
          }[5m])) > 1
          unless count without (resource, peer_name, local, peer, features, peer_implementation, wire_version) (
            drbd_rdma_path_info
            and ignoring (address, device, port, features, peer_implementation, wire_version)
            (drbd_rdma_path:failed:2m or drbd_rdma_path:unstable or drbd_rdma_path:lagging)
          )
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} port {{ $labels.port }} loses packets"
          description: "RDMA slows down sharply with any loss. Check cables, flow control and ECN."

      - alert: DrbdRdmaMemoryLimit
        expr: >
          count without (resource, peer_name, local, peer) (
            increase(drbd_rdma_path_errors_total{cause="memory"}[15m]) > 0
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} paths have waited for memory"
          description: "Raise the module's memory_limit, or free memory if the host itself is short of it."

      - alert: DrbdRdmaThrottled
        expr: rate(drbd_rdma_connection_throttled_seconds_total[5m]) > 0.1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.resource }} {{ $labels.peer_name }}: DRBD sleeps because it has reached max-buffers"
          description: "Raise max-buffers."

      - alert: DrbdRdmaOutOfSync
        expr: drbd_rdma_connection_unsynced_bytes > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.resource }} {{ $labels.peer_name }}: both disks are UpToDate, but they differ"
          description: "DRBD does not resync these blocks by itself. Run 'drbd-rdma doctor'."

      - alert: DrbdRdmaFallsBack
        expr: >
          drbd_rdma_loaded_info{transport="rust"}
          unless ignoring (version) drbd_rdma_next_info{transport="rust"}
          or drbd_rdma_loaded_info and ignoring (transport, version, when) drbd_rdma_fallback == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "This node has fallen back to DRBD's C transport, or would after a reboot"
          description: "The Rust transport has not been rebuilt, or does not load. Run 'drbd-rdma doctor'."

      - alert: DrbdRdmaMetricsStale
        expr: time() - node_textfile_mtime_seconds{file=~".*drbd-rdma.prom"} > 300
        labels: {severity: warning}
        annotations:
          summary: "The metrics of drbd-rdma are not being updated"
          description: "See 'systemctl status drbd-rdma-metrics.service'."
