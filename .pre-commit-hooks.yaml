- id: donegate
  name: donegate
  description: Judge the commits that are being pushed, on evidence
  entry: packaging/pre-push
  language: script
  args: [--allow-review]
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  # Otherwise the items for review of a push that goes through are not shown.
  verbose: true
  minimum_pre_commit_version: "3.2.0"
