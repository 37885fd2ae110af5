# Each job is one worker or one group. The workers of a group hold the same model, so quality is judged
# once for the job. docs/metrics.md says what to do about each alert.
groups:
  - name: stream-cls
    rules:
      # Accuracy is NaN before the first label and noisy soon after, so it counts only from 500 labels on.
      - record: job:stream_cls_accuracy:served
        expr: |
          avg by (job) (
            stream_cls_accuracy{model="served"}
            and on (job, instance) stream_cls_window_labels >= 500
            and on (job, instance) stream_cls_ready == 1
          )

      - alert: StreamClsAccuracyFalling
        expr: avg_over_time(job:stream_cls_accuracy:served[1d]) - job:stream_cls_accuracy:served > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: accuracy is {{ $value | humanizePercentage }} below the day's mean."

      - record: job:stream_cls_predictions:increase15m
        expr: sum by (job) (increase(stream_cls_predictions_total[15m]))

      - record: job_class:stream_cls_predictions:increase15m
        expr: sum by (job, class) (increase(stream_cls_class_predictions_total[15m]))

      # One answer has over 90% of the predictions, and at its share of the last day the others would have
      # had five times as many as they do, and 20 more. So a stream that is always lopsided stays silent,
      # as does a short run of one class. A class with no past has a share of 0.
      - alert: StreamClsPredictionsCollapsed
        expr: |
          job_class:stream_cls_predictions:increase15m
            / on (job) group_left job:stream_cls_predictions:increase15m > 0.9
          and
          (
            1 - (
              sum_over_time(job_class:stream_cls_predictions:increase15m[1d] offset 15m)
              or 0 * job_class:stream_cls_predictions:increase15m
            ) / on (job) group_left sum_over_time(job:stream_cls_predictions:increase15m[1d] offset 15m)
          ) * on (job) group_left job:stream_cls_predictions:increase15m
          > 20 + 5 * (
            job:stream_cls_predictions:increase15m
              - on (job) group_right job_class:stream_cls_predictions:increase15m
          )
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.job }}: {{ $value | humanizePercentage }} of predictions are {{ or $labels.class "null" }}.

      # A young model gains classes as a matter of course. A mature one sets the first labels of a new class
      # aside, so junk shows in that counter alone.
      - alert: StreamClsNewClasses
        expr: |
          (
            max by (job) (stream_cls_classes)
              - max by (job) (max_over_time(stream_cls_classes[1h] offset 1h)) >= 10
            and max by (job) (max_over_time(stream_cls_model_version[1h] offset 1h)) >= 1000
          )
          or
          max by (job) (increase(stream_cls_labels_set_aside_total{reason="new_class"}[1h])) >= 20
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: labels named many new classes in the last hour."

      - alert: StreamClsDrift
        expr: max by (job, detector) (increase(stream_cls_drifts_total[30m])) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job }}: the {{ $labels.detector }} detector found drift."

      - alert: StreamClsLagging
        expr: sum by (job, topic) (max by (job, topic, partition) (stream_cls_consumer_lag_records)) > 10000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanize }} records of {{ $labels.topic }} are unread."

      - alert: StreamClsNoLabels
        expr: |
          sum by (job) (increase(stream_cls_learned_total[1h])) == 0
          and sum by (job) (increase(stream_cls_predictions_total[1h])) > 0
        for: 5h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: documents arrive, but no label has been learned for hours."

      - alert: StreamClsDeadLetters
        expr: |
          sum by (job, reason) (rate(stream_cls_rejected_total[5m]))
          / on (job) group_left sum by (job) (rate(stream_cls_events_total[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job }}: {{ $value | humanizePercentage }} of events are {{ $labels.reason }}."

      # An outage or a rebalance fails a commit or two. A quota that is too tight fails them again and again,
      # while the worker is ready in between.
      - alert: StreamClsCommitsFailing
        expr: increase(stream_cls_failed_commits_total[15m]) > 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: commits to Kafka keep failing."

      - alert: StreamClsCheckpointStale
        expr: stream_cls_checkpoint_age_seconds > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }}: no checkpoint for {{ $value | humanizeDuration }}."

      - alert: StreamClsTeacherPaused
        expr: stream_cls_teacher_paused == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} makes no calls to its teacher."

      # A worker that is down has no metrics, and one in an outage cannot see its lag, so the rules above
      # would stay silent.
      - alert: StreamClsNotWorking
        expr: |
          max by (job, instance) (stream_cls_ready == 0 or up{job=~"stream-cls.*"} == 0)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} is down or not ready."
