# Where the test tools are, by the same rule as in crates/testkit/src/programs.rs. Source it from the repository's root.
if [[ $EUID == 0 ]]; then tools=/opt/pgheadroom-test-tools; else tools=$PWD/.tools; fi
