# A job that judges a merge request. Extend it with your image, and set DONEGATE_RELEASE.
.donegate:
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
    DONEGATE_FLAGS: --allow-review
  script:
    - |
      if ! command -v donegate >/dev/null; then
        tools=$(mktemp -d)
        curl -fsSL -o "$tools/install.sh" "${DONEGATE_RELEASE:?must name a release}/install.sh"
        sh "$tools/install.sh" --release "$DONEGATE_RELEASE" --prefix "$tools" ${DONEGATE_SHA256:+--sha256 "$DONEGATE_SHA256"}
        PATH=$tools/bin:$PATH
      fi
      # Only a pipeline on the merged result has the first: the commit that it was merged into.
      base=${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}
      donegate check --base "$base" --summary donegate-summary.md --gitlab-report donegate-report.json $DONEGATE_FLAGS
  artifacts:
    when: always
    expose_as: donegate
    paths: [donegate-summary.md]
    reports:
      codequality: donegate-report.json
