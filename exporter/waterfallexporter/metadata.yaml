display_name: Waterfall Exporter
type: waterfall
github_project: phasetree/phasetree

status:
  class: exporter
  disable_codecov_badge: true
  stability:
    alpha: [traces]
