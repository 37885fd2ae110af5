# For `promtool test rules`. Every rule is shown firing, and silent in the cases that come nearest to it.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - name: accuracy alerts once for a group, and not for a small dip, a young model or a starting worker
    interval: 1m
    input_series:
      - {series: 'stream_cls_accuracy{job="falls", instance="a", model="served"}', values: 0.875x119 0.625x60}
      - {series: 'stream_cls_accuracy{job="falls", instance="b", model="served"}', values: 0.875x119 0.625x60}
      - {series: 'stream_cls_accuracy{job="dips", instance="a", model="served"}', values: 0.9x119 0.87x60}
      - {series: 'stream_cls_accuracy{job="dips", instance="a", model="shadow"}', values: 0.9x119 0.1x60}
      - {series: 'stream_cls_accuracy{job="young", instance="a", model="served"}', values: 0.9x119 0.5x60}
      - {series: 'stream_cls_accuracy{job="starts", instance="a", model="served"}', values: 0.9x119 0.5x60}
      - {series: 'stream_cls_accuracy{job="falls", instance="blank", model="served"}', values: _x145 NaN NaN NaN NaN NaN}
      - {series: 'stream_cls_window_labels{job="falls", instance="blank"}', values: 0x180}
      - {series: 'stream_cls_ready{job="falls", instance="blank"}', values: 1x180}
      - {series: 'stream_cls_window_labels{job="falls", instance="a"}', values: 1000x180}
      - {series: 'stream_cls_window_labels{job="falls", instance="b"}', values: 1000x180}
      - {series: 'stream_cls_window_labels{job="dips", instance="a"}', values: 1000x180}
      - {series: 'stream_cls_window_labels{job="young", instance="a"}', values: 40x180}
      - {series: 'stream_cls_window_labels{job="starts", instance="a"}', values: 1000x180}
      - {series: 'stream_cls_ready{job="falls", instance="a"}', values: 1x180}
      - {series: 'stream_cls_ready{job="falls", instance="b"}', values: 1x180}
      - {series: 'stream_cls_ready{job="dips", instance="a"}', values: 1x180}
      - {series: 'stream_cls_ready{job="young", instance="a"}', values: 1x180}
      - {series: 'stream_cls_ready{job="starts", instance="a"}', values: 1x119 0x60}
    alert_rule_test:
      - {alertname: StreamClsAccuracyFalling, eval_time: 130m}
      - alertname: StreamClsAccuracyFalling
        eval_time: 149m
        exp_alerts:
          - exp_labels: {job: falls, severity: warning}
            exp_annotations: {summary: "falls: accuracy is 20% below the day's mean."}

  - name: one answer alerts when it takes nearly everything, and not when it always did or documents are few
    interval: 1m
    input_series:
      - {series: 'stream_cls_predictions_total{job="blocks", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="blocks", instance="a", class="ham"}', values: 0+87x120 10440+0x59}
      - {series: 'stream_cls_class_predictions_total{job="blocks", instance="a", class="spam"}', values: 0+13x120 1660+100x59}
      - {series: 'stream_cls_predictions_total{job="blocks", instance="b"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="blocks", instance="b", class="ham"}', values: 0+87x120 10440+0x59}
      - {series: 'stream_cls_class_predictions_total{job="blocks", instance="b", class="spam"}', values: 0+13x120 1660+100x59}
      - {series: 'stream_cls_predictions_total{job="passes", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="passes", instance="a", class="ham"}', values: 0+87x120 10540+100x59}
      - {series: 'stream_cls_class_predictions_total{job="passes", instance="a", class="spam"}', values: 0+13x120 1560+0x59}
      - {series: 'stream_cls_predictions_total{job="junk", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="junk", instance="a", class="ham"}', values: 0+100x120 12000+0x59}
      - {series: 'stream_cls_class_predictions_total{job="junk", instance="a", class="junk"}', values: _x120 0+100x60}
      - {series: 'stream_cls_predictions_total{job="abstains", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="abstains", instance="a", class="ham"}', values: 0+95x120 11400+0x59}
      - {series: 'stream_cls_class_predictions_total{job="abstains", instance="a"}', values: 0+5x120 700+100x59}
      - {series: 'stream_cls_predictions_total{job="steady", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="steady", instance="a", class="ham"}', values: 0+87x120 10527+87x59}
      - {series: 'stream_cls_class_predictions_total{job="steady", instance="a", class="spam"}', values: 0+13x120 1573+13x59}
      - {series: 'stream_cls_predictions_total{job="lull", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="lull", instance="a", class="ham"}', values: 0+87x120 10535+95x59}
      - {series: 'stream_cls_class_predictions_total{job="lull", instance="a", class="spam"}', values: 0+13x120 1565+5x59}
      - {series: 'stream_cls_predictions_total{job="wave", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="wave", instance="a", class="ham"}', values: 0+87x120 10470+30x59}
      - {series: 'stream_cls_class_predictions_total{job="wave", instance="a", class="spam"}', values: 0+13x120 1630+70x59}
      - {series: 'stream_cls_predictions_total{job="lopsided", instance="a"}', values: 0+100x120 12100+100x59}
      - {series: 'stream_cls_class_predictions_total{job="lopsided", instance="a", class="ham"}', values: 0+99x120 11980+100x59}
      - {series: 'stream_cls_class_predictions_total{job="lopsided", instance="a", class="spam"}', values: 0+1x120 120+0x59}
      - {series: 'stream_cls_predictions_total{job="quiet", instance="a"}', values: 0+2x120 241+1x59}
      - {series: 'stream_cls_class_predictions_total{job="quiet", instance="a", class="ham"}', values: 0+1x120 121+1x59}
      - {series: 'stream_cls_class_predictions_total{job="quiet", instance="a", class="spam"}', values: 0+1x120 120+0x59}
      - {series: 'stream_cls_predictions_total{job="idle", instance="a"}', values: 0+100x120 12000+0x59}
      - {series: 'stream_cls_class_predictions_total{job="idle", instance="a", class="ham"}', values: 0+87x120 10440+0x59}
      - {series: 'stream_cls_class_predictions_total{job="idle", instance="a", class="spam"}', values: 0+13x120 1560+0x59}
    alert_rule_test:
      - {alertname: StreamClsPredictionsCollapsed, eval_time: 135m}
      - alertname: StreamClsPredictionsCollapsed
        eval_time: 170m
        exp_alerts:
          - exp_labels: {job: blocks, class: spam, severity: critical}
            exp_annotations: {summary: "blocks: 100% of predictions are spam."}
          - exp_labels: {job: passes, class: ham, severity: critical}
            exp_annotations: {summary: "passes: 100% of predictions are ham."}
          - exp_labels: {job: junk, class: junk, severity: critical}
            exp_annotations: {summary: "junk: 100% of predictions are junk."}
          - exp_labels: {job: abstains, severity: critical}
            exp_annotations: {summary: "abstains: 100% of predictions are null."}

  - name: new classes alert whether learned or set aside, and not if few, in a young model or after a restart
    interval: 1m
    input_series:
      - {series: 'stream_cls_classes{job="grows", instance="a"}', values: 4x119 30x90}
      - {series: 'stream_cls_model_version{job="grows", instance="a"}', values: 5000+10x210}
      - {series: 'stream_cls_labels_set_aside_total{job="junk", instance="a", reason="new_class"}', values: 2x119 102x90}
      - {series: 'stream_cls_classes{job="few", instance="a"}', values: 4x119 6x90}
      - {series: 'stream_cls_model_version{job="few", instance="a"}', values: 5000+10x210}
      - {series: 'stream_cls_labels_set_aside_total{job="few", instance="a", reason="new_class"}', values: 2x119 6x90}
      - {series: 'stream_cls_labels_set_aside_total{job="few", instance="a", reason="near_copy"}', values: 0+10x210}
      - {series: 'stream_cls_classes{job="young", instance="a"}', values: 4x119 77x90}
      - {series: 'stream_cls_model_version{job="young", instance="a"}', values: 5x119 2000x90}
      - {series: 'stream_cls_classes{job="restarts", instance="a"}', values: 77x60 0x5 77x143}
      - {series: 'stream_cls_model_version{job="restarts", instance="a"}', values: 5000x60 0x5 5000x143}
      - {series: 'stream_cls_labels_set_aside_total{job="restarts", instance="a", reason="new_class"}', values: 90x119 0x89}
    alert_rule_test:
      - {alertname: StreamClsNewClasses, eval_time: 119m}
      - alertname: StreamClsNewClasses
        eval_time: 125m
        exp_alerts:
          - exp_labels: {job: grows, severity: warning}
            exp_annotations: {summary: "grows: labels named many new classes in the last hour."}
          - exp_labels: {job: junk, severity: warning}
            exp_annotations: {summary: "junk: labels named many new classes in the last hour."}
      - {alertname: StreamClsNewClasses, eval_time: 185m}

  - name: drift alerts for half an hour, and not when a restart sets the count back
    interval: 1m
    input_series:
      - {series: 'stream_cls_drifts_total{job="drifts", instance="a", detector="per_class"}', values: 2x59 3x60}
      - {series: 'stream_cls_drifts_total{job="drifts", instance="a", detector="error_rate"}', values: 1x120}
      - {series: 'stream_cls_drifts_total{job="replays", instance="a", detector="per_class"}', values: 5x29 0x89}
      - {series: 'stream_cls_drifts_total{job="drifts", instance="new", detector="error_rate"}', values: _x59 0x60}
    alert_rule_test:
      - {alertname: StreamClsDrift, eval_time: 59m}
      - alertname: StreamClsDrift
        eval_time: 65m
        exp_alerts:
          - exp_labels: {job: drifts, detector: per_class, severity: info}
            exp_annotations: {summary: "drifts: the per_class detector found drift."}
      - {alertname: StreamClsDrift, eval_time: 95m}

  - name: lag adds up partitions, counts one that two workers read once, and ignores a burst
    interval: 1m
    input_series:
      - {series: 'stream_cls_consumer_lag_records{job="slow", instance="a", topic="events", partition="0"}', values: 6000x20}
      - {series: 'stream_cls_consumer_lag_records{job="slow", instance="b", topic="events", partition="1"}', values: 6000x20}
      - {series: 'stream_cls_consumer_lag_records{job="slow", instance="a", topic="examples", partition="0"}', values: 6000x20}
      - {series: 'stream_cls_consumer_lag_records{job="slow", instance="b", topic="examples", partition="0"}', values: 6000x20}
      - {series: 'stream_cls_consumer_lag_records{job="burst", instance="a", topic="events", partition="0"}', values: 0x7 90000x6 0x5}
    alert_rule_test:
      - {alertname: StreamClsLagging, eval_time: 9m}
      - alertname: StreamClsLagging
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: slow, topic: events, severity: warning}
            exp_annotations: {summary: "slow: 12k records of events are unread."}

  - name: no labels alerts only while documents arrive and no worker learns
    interval: 1m
    input_series:
      - {series: 'stream_cls_predictions_total{job="starved", instance="a"}', values: 0+100x420}
      - {series: 'stream_cls_learned_total{job="starved", instance="a"}', values: 0+1x30 30x390}
      - {series: 'stream_cls_predictions_total{job="idle", instance="a"}', values: 50x420}
      - {series: 'stream_cls_learned_total{job="idle", instance="a"}', values: 5x420}
      - {series: 'stream_cls_predictions_total{job="fed", instance="a"}', values: 0+100x420}
      - {series: 'stream_cls_learned_total{job="fed", instance="a"}', values: 0x420}
      - {series: 'stream_cls_learned_total{job="fed", instance="b"}', values: 0x199 1x220}
    alert_rule_test:
      - {alertname: StreamClsNoLabels, eval_time: 6h}
      - alertname: StreamClsNoLabels
        eval_time: 7h
        exp_alerts:
          - exp_labels: {job: starved, severity: warning}
            exp_annotations: {summary: "starved: documents arrive, but no label has been learned for hours."}

  - name: dead letters alert by their share of events
    interval: 1m
    input_series:
      - {series: 'stream_cls_events_total{job="broken", instance="a"}', values: 0+1000x20}
      - {series: 'stream_cls_rejected_total{job="broken", instance="a", reason="invalid_json"}', values: 0+50x20}
      - {series: 'stream_cls_rejected_total{job="broken", instance="a", reason="too_large"}', values: 0+1x20}
      - {series: 'stream_cls_events_total{job="idle", instance="a"}', values: 10x20}
      - {series: 'stream_cls_rejected_total{job="idle", instance="a", reason="invalid_json"}', values: 10x20}
    alert_rule_test:
      - {alertname: StreamClsDeadLetters, eval_time: 9m}
      - alertname: StreamClsDeadLetters
        eval_time: 15m
        exp_alerts:
          - exp_labels: {job: broken, reason: invalid_json, severity: warning}
            exp_annotations: {summary: "broken: 5% of events are invalid_json."}

  - name: a stale checkpoint names its worker
    interval: 1m
    input_series:
      - {series: 'stream_cls_checkpoint_age_seconds{job="j", instance="stuck"}', values: 0+60x20}
      - {series: 'stream_cls_checkpoint_age_seconds{job="j", instance="well"}', values: 25x20}
    alert_rule_test:
      - {alertname: StreamClsCheckpointStale, eval_time: 15m}
      - alertname: StreamClsCheckpointStale
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, instance: stuck, severity: warning}
            exp_annotations: {summary: "stuck: no checkpoint for 20m 0s."}

  - name: commits alert when they keep failing, and not for one outage or a restart
    interval: 1m
    input_series:
      - {series: 'stream_cls_failed_commits_total{job="j", instance="throttled"}', values: 0+1x30}
      - {series: 'stream_cls_failed_commits_total{job="j", instance="outage"}', values: 0x9 2x20}
      - {series: 'stream_cls_failed_commits_total{job="j", instance="restarts"}', values: 40x9 0x20}
    alert_rule_test:
      - {alertname: StreamClsCommitsFailing, eval_time: 8m}
      - alertname: StreamClsCommitsFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: j, instance: throttled, severity: warning}
            exp_annotations: {summary: "throttled: commits to Kafka keep failing."}

  - name: a worker alerts when down, unready or crashing between the two, and not for a restart
    interval: 1m
    input_series:
      - {series: 'up{job="stream-cls", instance="down"}', values: 0x15}
      - {series: 'stream_cls_ready{job="stream-cls", instance="outage"}', values: 0x15}
      - {series: 'up{job="stream-cls", instance="crashing"}', values: 0x4 1x2 0x7}
      - {series: 'stream_cls_ready{job="stream-cls", instance="crashing"}', values: _x5 0x2 stale}
      - {series: 'stream_cls_ready{job="stream-cls", instance="restarts"}', values: 1x9 0x3 1x2}
      - {series: 'up{job="other", instance="down"}', values: 0x15}
    alert_rule_test:
      - {alertname: StreamClsNotWorking, eval_time: 9m}
      - alertname: StreamClsNotWorking
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: stream-cls, instance: down, severity: critical}
            exp_annotations: {summary: down is down or not ready.}
          - exp_labels: {job: stream-cls, instance: outage, severity: critical}
            exp_annotations: {summary: outage is down or not ready.}
          - exp_labels: {job: stream-cls, instance: crashing, severity: critical}
            exp_annotations: {summary: crashing is down or not ready.}

  - name: a teacher alerts when it stays paused, and not for a short pause
    interval: 1m
    input_series:
      - {series: 'stream_cls_teacher_paused{job="j", instance="stuck"}', values: 1x20}
      - {series: 'stream_cls_teacher_paused{job="j", instance="brief"}', values: 0x9 1x5 0x4}
    alert_rule_test:
      - {alertname: StreamClsTeacherPaused, eval_time: 14m}
      - alertname: StreamClsTeacherPaused
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: j, instance: stuck, severity: warning}
            exp_annotations: {summary: stuck makes no calls to its teacher.}
