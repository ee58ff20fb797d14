display_name: Startup Summary Extension
type: startup_summary
github_project: phasetree/phasetree

status:
  class: extension
  disable_codecov_badge: true
  stability:
    alpha: [extension]
