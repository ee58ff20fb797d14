display_name: No Redirect Extension
type: no_redirect
github_project: phasetree/phasetree

status:
  class: extension
  disable_codecov_badge: true
  stability:
    alpha: [extension]
