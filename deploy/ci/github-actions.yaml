# Fails a pull request that makes the connection budget worse, and puts the report in the job's summary.
# Set the variables PGHEADROOM_GIT and PGHEADROOM_REV to this repository's URL and a commit of it.
name: connection budget
on:
  pull_request:
    paths: [k8s/**]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    env:
      GIT: ${{ vars.PGHEADROOM_GIT }}
      REV: ${{ vars.PGHEADROOM_REV }}
    steps:
      - uses: actions/checkout@v4
        with: { ref: "${{ github.base_ref }}", path: base }
      - uses: actions/checkout@v4
        with: { path: change }
      - uses: actions/cache@v4
        with: { path: ~/.cargo/bin/pgheadroom, key: "pgheadroom-${{ env.REV }}" }
      - run: command -v pgheadroom || cargo install --locked --git "$GIT" --rev "$REV" pgheadroom
      - name: Check
        shell: bash
        run: |
          # The base may be empty, over (1) or unknown (3). It must be readable.
          mkdir -p base/k8s
          (cd base && pgheadroom check k8s --format json) > baseline.json || [ $? -ne 2 ]
          cd change
          pgheadroom check k8s --baseline ../baseline.json --format markdown | tee -a "$GITHUB_STEP_SUMMARY"
