# Adds to any config a recording of spans and metrics, for phasetree explain. It takes
# 200 MB at most: at 100 MB the file gets the time in its name, and the one before is deleted.
#
#   make run RECORD=record.jsonl
#
# gives this as a second --config, with --feature-gates=confmap.enableMergeAppendOption
# so that the lists below add to the first config's.
receivers:
  inference:
    collection_interval: 2s # explain reads the metrics as evidence for causes and transfers

exporters:
  file/record:
    path: ${env:PHASETREE_RECORD:-record.jsonl}
    rotation: {max_megabytes: 100, max_backups: 1}

service:
  pipelines:
    traces: {exporters: [file/record]}
    metrics: {exporters: [file/record]}
