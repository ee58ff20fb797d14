display_name: File Storage Extension
type: file_storage
github_project: phasetree/phasetree

status:
  class: extension
  disable_codecov_badge: true
  stability:
    alpha: [extension]

tests:
  config:
    directory: .
