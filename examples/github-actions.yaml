# Tests a chart on coracle. Save it as .github/workflows/kubernetes.yaml, and set the repository variable
# CORACLE_ARCHIVE to the address of a release archive for x86_64 Linux. The runner has kubectl and Helm.
name: Kubernetes
on: [push, pull_request]
permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4

      - name: Install coracle
        env:
          ARCHIVE: ${{ vars.CORACLE_ARCHIVE }}
        run: |
          mkdir "$RUNNER_TEMP/coracle"
          curl --fail --silent --show-error --location "$ARCHIVE" | tar -xz --strip-components 1 -C "$RUNNER_TEMP/coracle"
          echo "$RUNNER_TEMP/coracle" >> "$GITHUB_PATH"

      - name: Install the chart
        run: |
          coracle up --nodes 3
          helm install app ./chart --wait --timeout 1m

      - name: Say why it is stuck
        if: failure()
        run: coracle why

      - name: Play the scenarios
        run: coracle test scenarios --seeds 20 --junit junit.xml --report report

      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: report
          path: report
