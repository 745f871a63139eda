name: donegate
description: Judge a pull request on evidence, or have an agent reach a goal in a sandbox

inputs:
  command:
    description: "`check` or `run`"
    default: check
  base:
    description: For `check`, the commit to judge against. In a pull request, the merge commit's first parent by default
  allow-review:
    description: For `check`, whether a change that only needs review passes the step
    default: "true"
  goal:
    description: For `run`, what the agent is to achieve
  model:
    description: For `run`, the agent's model
  agent:
    description: For `run`, an installed agent in place of the built-in one
  verify:
    description: The test command, unless the base's donegate.toml has it
  settings:
    description: Further settings, one KEY=VALUE a line
  directory:
    description: The repository
    default: .
  version:
    description: The release to install, as in `0.1.0`, or `source` to build this action's own code. By default the action's own version
  sha256:
    description: The checksum that the release's archive must have, besides the one that the release lists

outputs:
  status:
    description: "`verified`, `needs_review`, `failed`, `waiting` or `error`"
    value: ${{ steps.donegate.outputs.status }}
  run-id:
    description: For later steps, as in `donegate apply`
    value: ${{ steps.donegate.outputs.run-id }}
  result:
    description: A file with the result as JSON
    value: ${{ steps.donegate.outputs.result }}
  patch:
    description: A file with the change, if it is verified
    value: ${{ steps.donegate.outputs.patch }}

runs:
  using: composite
  steps:
    - run: '"$GITHUB_ACTION_PATH/packaging/action/install"'
      shell: bash
      env:
        ACTION_REPOSITORY: ${{ github.action_repository }}
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_SHA256: ${{ inputs.sha256 }}
    - id: donegate
      run: '"$GITHUB_ACTION_PATH/packaging/action/run"'
      shell: bash
      # As variables, so that no input is ever read as script.
      env:
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_ALLOW_REVIEW: ${{ inputs.allow-review }}
        INPUT_GOAL: ${{ inputs.goal }}
        INPUT_MODEL: ${{ inputs.model }}
        INPUT_AGENT: ${{ inputs.agent }}
        INPUT_VERIFY: ${{ inputs.verify }}
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_DIRECTORY: ${{ inputs.directory }}
