# Generated from rules.yml by wrap-rules.sh. Do not edit.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: motserve
spec:
  groups:
    - name: motserve-load
      rules:
        - record: motserve:detector_load
          expr: rate(motserve_detector_busy_seconds_total[1m]) / (motserve_detector_workers > 0)
        - record: motserve:stream_share
          expr: motserve_streams / motserve_max_streams
    - name: motserve-alerts
      rules:
        - alert: MotserveSlow
          expr: histogram_quantile(0.99, sum by (instance, le) (rate(motserve_frame_seconds_bucket[2m]))) > 0.25
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "The p99 latency of {{ $labels.instance }} is over 250 ms."
        - alert: MotserveDroppingFrames
          expr: >-
            sum by (instance) (rate(motserve_frames_total{outcome="dropped"}[2m]))
            / sum by (instance) (rate(motserve_frames_total[2m])) > 0.05
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} drops {{ $value | humanizePercentage }} of its frames."
        - alert: MotserveRefusingFrames
          expr: >-
            sum by (instance) (rate(motserve_frames_total{outcome="error"}[2m]))
            / sum by (instance) (rate(motserve_frames_total[2m])) > 0.01
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} answers {{ $value | humanizePercentage }} of its frames with an error."
        - alert: MotserveFull
          expr: sum(rate(motserve_stream_ends_total{reason="full"}[2m])) > 0
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: Streams keep being refused by replicas at their limit.
        - alert: MotserveDetectorFull
          expr: avg by (instance) (motserve:detector_load) > 0.8
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "The detector of {{ $labels.instance }} is busy {{ $value | humanizePercentage }} of the time."
        - alert: MotserveFellBackToCpu
          expr: sum by (instance, runtime) (motserve_info{requested_runtime="auto", runtime=~"openvino|onnxruntime-cpu"}) > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} serves from the CPU, with {{ $labels.runtime }}."
        - alert: MotserveReplicaDown
          expr: avg by (instance) (avg_over_time(up{job="motserve"}[2m])) < 0.5
          for: 5m
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.instance }} cannot be scraped."
        - alert: MotserveUnavailable
          expr: (sum(motserve_ready) or vector(0)) < 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: No replica is ready.
    - name: motserve-site-alerts
      rules:
        - alert: MotserveCameraDown
          expr: avg by (instance, camera) (avg_over_time(motserve_camera_up[2m])) < 0.5
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "Camera {{ $labels.camera }} is not being tracked."
        - alert: MotserveWatcherDown
          expr: (min(up{job="motserve-watcher"}) or 0 * max(max_over_time(up{job="motserve-watcher"}[6h]))) < 1
          for: 2m
          labels: {severity: critical}
          annotations:
            summary: A watcher cannot be scraped.
        - alert: MotserveEventsUndelivered
          expr: sum by (instance, output) (motserve_events_waiting) > 0 or sum by (instance, output) (motserve_events_set_aside) > 0
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "Events are waiting for the output {{ $labels.output }}."
        - alert: MotserveStateNotSaved
          expr: min by (instance) (motserve_state_saving) < 1
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "{{ $labels.instance }} cannot save its counts."
