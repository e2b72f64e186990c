# Helm values for prometheus-adapter. Microseconds queued each second, over a million, is the mean queue length.
rules:
  custom:
    - seriesQuery: nv_inference_queue_duration_us{namespace!="",pod!=""}
      resources:
        overrides: { namespace: { resource: namespace }, pod: { resource: pod } }
      name: { as: triton_waiting_requests }
      metricsQuery: sum(rate(<<.Series>>{<<.LabelMatchers>>}[2m])) by (<<.GroupBy>>) / 1e6
