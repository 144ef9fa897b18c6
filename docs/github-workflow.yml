# Copy to .github/workflows/. It needs a runner with a GPU, the dataset and GitHub's gh command.
name: robustness

on:
  pull_request:
  release:
    types: [created]

permissions:
  contents: read
  pull-requests: write # for the summary's comment

jobs:
  gate:
    # A fork's pull request would run its code on your machine.
    if: github.event_name == 'release' || github.event.pull_request.head.repo.full_name == github.repository
    runs-on: self-hosted
    env:
      CVGL_DATA: cvusa=/data/CVUSA
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install . # your package, which depends on pytest-cvgl
      - name: Score, and stop early on a pull request
        run: >-
          pytest -m cvgl -n auto --cvgl-model=mymodel
          --cvgl-gate="clean: recall@1 >= 90%" --cvgl-baseline=baselines/cvusa.json
          --cvgl-report=out --cvgl-no-pictures --junitxml=out/junit.xml
          ${{ github.event_name == 'pull_request' && '--cvgl-early-stop' || '' }}
      - if: always() && hashFiles('out/summary.md') != ''
        run: cat out/summary.md >> "$GITHUB_STEP_SUMMARY"
      - name: Post the summary, or update the comment that is there
        if: always() && github.event_name == 'pull_request' && hashFiles('out/summary.md') != ''
        env:
          GH_TOKEN: ${{ github.token }}
          NUMBER: ${{ github.event.pull_request.number }}
        run: gh pr comment "$NUMBER" --body-file out/summary.md --edit-last --create-if-none
      - if: always()
        uses: actions/upload-artifact@v4
        with:
          name: robustness-report
          path: out
