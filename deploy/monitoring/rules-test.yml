# promtool test rules rules-test.yml
# Each case has a replica in trouble and a sound one, which must raise nothing.
rule_files: [rules.yml]
evaluation_interval: 30s
tests:
  - name: latency
    interval: 30s
    input_series:
      - {series: 'motserve_frame_seconds_bucket{instance="bad", le="0.25"}', values: 0+980x20}
      - {series: 'motserve_frame_seconds_bucket{instance="bad", le="0.5"}', values: 0+1000x20}
      - {series: 'motserve_frame_seconds_bucket{instance="bad", le="+Inf"}', values: 0+1000x20}
      - {series: 'motserve_frame_seconds_bucket{instance="sound", le="0.25"}', values: 0+995x20}
      - {series: 'motserve_frame_seconds_bucket{instance="sound", le="0.5"}', values: 0+1000x20}
      - {series: 'motserve_frame_seconds_bucket{instance="sound", le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {eval_time: 4m, alertname: MotserveSlow}
      - eval_time: 8m
        alertname: MotserveSlow
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: The p99 latency of bad is over 250 ms.}

  - name: drops and errors
    interval: 30s
    input_series:
      - {series: 'motserve_frames_total{instance="bad", outcome="tracked"}', values: 0+700x20}
      - {series: 'motserve_frames_total{instance="bad", outcome="dropped"}', values: 0+200x20}
      - {series: 'motserve_frames_total{instance="bad", outcome="error"}', values: 0+100x20}
      - {series: 'motserve_frames_total{instance="sound", outcome="tracked"}', values: 0+955x20}
      - {series: 'motserve_frames_total{instance="sound", outcome="dropped"}', values: 0+40x20}
      - {series: 'motserve_frames_total{instance="sound", outcome="error"}', values: 0+5x20}
      - {series: 'motserve_frames_total{instance="idle", outcome="dropped"}', values: 9+0x20}
    alert_rule_test:
      - eval_time: 8m
        alertname: MotserveDroppingFrames
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad drops 20% of its frames.}
      - eval_time: 8m
        alertname: MotserveRefusingFrames
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad answers 10% of its frames with an error.}

  - name: one burst of refusals passes, and a steady run of them does not
    interval: 30s
    input_series:
      - {series: 'motserve_stream_ends_total{reason="full"}', values: 0 50+0x19 50+1x20}
    alert_rule_test:
      - {eval_time: 6m, alertname: MotserveFull}
      - eval_time: 18m
        alertname: MotserveFull
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations: {summary: Streams keep being refused by replicas at their limit.}

  - name: fallback
    interval: 30s
    input_series:
      - {series: 'motserve_info{instance="bad", requested_runtime="auto", runtime="openvino"}', values: 1+0x5}
      - {series: 'motserve_info{instance="gpu", requested_runtime="auto", runtime="tensorrt"}', values: 1+0x5}
      - {series: 'motserve_info{instance="cpu", requested_runtime="cpu", runtime="openvino"}', values: 1+0x5}
    alert_rule_test:
      - eval_time: 2m
        alertname: MotserveFellBackToCpu
        exp_alerts:
          - exp_labels: {instance: bad, runtime: openvino, severity: critical}
            exp_annotations: {summary: "bad serves from the CPU, with openvino."}

  - name: one replica keeps exiting, and later the other's metrics vanish
    interval: 30s
    input_series:
      - {series: 'up{job="motserve", instance="bad"}', values: 0 0 0 0 1 0 0 0 0 0 1 0 0 0 0 0 1}
      - {series: 'up{job="motserve", instance="sound"}', values: 1+0x16}
      - {series: 'motserve_ready{instance="sound"}', values: 1+0x16 stale}
    alert_rule_test:
      - eval_time: 8m
        alertname: MotserveReplicaDown
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: bad cannot be scraped.}
      - {eval_time: 8m, alertname: MotserveUnavailable}
      - eval_time: 12m
        alertname: MotserveUnavailable
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: No replica is ready.}

  - name: a full detector
    interval: 30s
    input_series:
      - {series: 'motserve_detector_busy_seconds_total{instance="bad"}', values: 0+54x30}
      - {series: 'motserve_detector_workers{instance="bad"}', values: 2+0x30}
      - {series: 'motserve_detector_busy_seconds_total{instance="sound"}', values: 0+45x30}
      - {series: 'motserve_detector_workers{instance="sound"}', values: 2+0x30}
    alert_rule_test:
      - {eval_time: 9m, alertname: MotserveDetectorFull}
      - eval_time: 13m
        alertname: MotserveDetectorFull
        exp_alerts:
          - exp_labels: {instance: bad, severity: warning}
            exp_annotations: {summary: The detector of bad is busy 90% of the time.}

  - name: the autoscaler's load
    interval: 30s
    input_series:
      - {series: 'motserve_detector_busy_seconds_total{pod="a"}', values: 0+45x8}
      - {series: 'motserve_detector_workers{pod="a"}', values: 2+0x8}
      - {series: 'motserve_detector_busy_seconds_total{pod="no-model"}', values: 0+0x8}
      - {series: 'motserve_detector_workers{pod="no-model"}', values: 0+0x8}
      - {series: 'motserve_streams{pod="a"}', values: 64+0x8}
      - {series: 'motserve_max_streams{pod="a"}', values: 256+0x8}
    promql_expr_test:
      - expr: '{__name__=~"motserve:.+"}'
        eval_time: 3m
        exp_samples:
          - {labels: 'motserve:detector_load{pod="a"}', value: 0.75}
          - {labels: 'motserve:stream_share{pod="a"}', value: 0.25}

  - name: a site loses a camera, its broker and its disk, and later its watcher
    interval: 30s
    input_series:
      - {series: 'motserve_camera_up{instance="w", camera="bad"}', values: 1 1 0 0 0 1 0+0x20}
      - {series: 'motserve_camera_up{instance="w", camera="sound"}', values: 1+0x20 0 1+0x4}
      - {series: 'motserve_events_waiting{instance="w", output="mqtt"}', values: 1+1x26}
      - {series: 'motserve_events_waiting{instance="w", output="events"}', values: 0+0x20 3 0 2 1 1 0}
      - {series: 'motserve_events_set_aside{instance="w", output="webhook"}', values: 1+0x26}
      - {series: 'motserve_state_saving{instance="w"}', values: 1+0x15 0+0x10}
      - {series: 'up{job="motserve-watcher", instance="w"}', values: 1+0x26 stale}
    alert_rule_test:
      - eval_time: 11m
        alertname: MotserveCameraDown
        exp_alerts:
          - exp_labels: {instance: w, camera: bad, severity: critical}
            exp_annotations: {summary: Camera bad is not being tracked.}
      - eval_time: 12m
        alertname: MotserveEventsUndelivered
        exp_alerts:
          - exp_labels: {instance: w, output: mqtt, severity: warning}
            exp_annotations: {summary: Events are waiting for the output mqtt.}
          - exp_labels: {instance: w, output: webhook, severity: warning}
            exp_annotations: {summary: Events are waiting for the output webhook.}
      - {eval_time: 7m, alertname: MotserveStateNotSaved}
      - eval_time: 12m
        alertname: MotserveStateNotSaved
        exp_alerts:
          - exp_labels: {instance: w, severity: critical}
            exp_annotations: {summary: w cannot save its counts.}
      - {eval_time: 12m, alertname: MotserveWatcherDown}
      - eval_time: 18m
        alertname: MotserveWatcherDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: A watcher cannot be scraped.}

  - name: a service that never had a watcher misses none
    input_series:
      - {series: 'up{job="motserve", instance="sound"}', values: 1+0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: MotserveWatcherDown}
