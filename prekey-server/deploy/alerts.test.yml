# Each alert must fire for the instance `sick`, and not for `well`.
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="kwaay", instance="sick"}', values: 1 0x60 }
      - { series: 'up{job="kwaay", instance="well"}', values: 1x58 0 1 }
      - { series: 'kwaay_ready{instance="sick"}', values: 1 0x60 }
      - { series: 'kwaay_ready{instance="well"}', values: 1x59 0 }
      - { series: 'kwaay_calls_total{instance="sick", code="OK"}', values: 0+100x60 }
      - { series: 'kwaay_calls_total{instance="sick", code="INTERNAL"}', values: 0+10x60 }
      - { series: 'kwaay_calls_total{instance="well", code="NO_PREKEYS"}', values: 0+100x60 }
      - { series: 'kwaay_calls_total{instance="well", code="BUSY"}', values: 0+1x60 }
      - { series: 'kwaay_call_seconds_bucket{instance="sick", call="post", le="0.512"}', values: 0+5x60 }
      - { series: 'kwaay_call_seconds_bucket{instance="sick", call="post", le="4.096"}', values: 0+10x60 }
      - { series: 'kwaay_call_seconds_bucket{instance="sick", call="post", le="+Inf"}', values: 0+10x60 }
      - { series: 'kwaay_call_seconds_bucket{instance="well", call="wait", le="4.096"}', values: 0x60 }
      - { series: 'kwaay_call_seconds_bucket{instance="well", call="wait", le="+Inf"}', values: 0+10x60 }
      - { series: 'kwaay_room_bytes{instance="sick"}', values: 1000-1x60 }
      - { series: 'kwaay_room_bytes{instance="well"}', values: 9000-1x60 }
      - { series: 'kwaay_failed_sweeps_total{instance="sick"}', values: 0+1x60 }
      - { series: 'kwaay_failed_sweeps_total{instance="well"}', values: 0x55 1x4 }
    alert_rule_test:
      - alertname: KwaayDown
        eval_time: 60m
        exp_alerts:
          - exp_labels: { job: kwaay, instance: sick, severity: page }
            exp_annotations:
              summary: A server cannot be scraped. Its log says why it stopped.
      - alertname: KwaayNotReady
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: sick, severity: page }
            exp_annotations:
              summary: A server cannot store posts. Its log says why, under "not ready".
      - alertname: KwaayCallsFail
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: sick, severity: page }
            exp_annotations:
              summary: Over 5% of calls fail in the database, or find the server busy.
      - alertname: KwaayPostsSlow
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: sick, severity: ticket }
            exp_annotations:
              summary: One post in ten takes over a second.
      - alertname: KwaayDiskFilling
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: sick, severity: ticket }
            exp_annotations:
              summary: At this pace, the SQLite file's disk takes no more posts within a day.
      - alertname: KwaaySweepFails
        eval_time: 60m
        exp_alerts:
          - exp_labels: { instance: sick, severity: ticket }
            exp_annotations:
              summary: What has expired is not being deleted. The log says why, under "the sweep failed".
