# Prometheus alert rules for kwaay-server. They expect its --metrics-listen to be scraped as the job
# `kwaay`. After a change, run: promtool test rules alerts.test.yml
groups:
  - name: kwaay
    rules:
      - alert: KwaayDown
        expr: up{job="kwaay"} == 0 or absent(up{job="kwaay"})
        for: 2m
        labels: { severity: page }
        annotations:
          summary: A server cannot be scraped. Its log says why it stopped.

      - alert: KwaayNotReady
        expr: kwaay_ready == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: A server cannot store posts. Its log says why, under "not ready".

      - alert: KwaayCallsFail
        expr: >
          sum by (instance) (rate(kwaay_calls_total{code=~"INTERNAL|BUSY"}[5m]))
            > 0.05 * sum by (instance) (rate(kwaay_calls_total[5m]))
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Over 5% of calls fail in the database, or find the server busy.

      - alert: KwaayPostsSlow
        expr: >
          histogram_quantile(0.9,
            sum by (instance, le) (rate(kwaay_call_seconds_bucket{call="post"}[5m]))) > 1
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: One post in ten takes over a second.

      - alert: KwaayDiskFilling
        expr: predict_linear(kwaay_room_bytes[6h], 24 * 3600) < 0
        for: 30m
        labels: { severity: ticket }
        annotations:
          summary: At this pace, the SQLite file's disk takes no more posts within a day.

      - alert: KwaaySweepFails
        expr: increase(kwaay_failed_sweeps_total[5m]) > 0
        for: 15m
        labels: { severity: ticket }
        annotations:
          summary: What has expired is not being deleted. The log says why, under "the sweep failed".
