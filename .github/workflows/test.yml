name: test

on: [push, pull_request]

permissions:
  contents: read

jobs:
  test:
    name: PostgreSQL ${{ matrix.postgresql }} on ${{ matrix.os }} ${{ matrix.option }}
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        postgresql: [15, 16, 17, 18]
        os: [ubuntu-24.04]
        option: ['']
        include:
          - {postgresql: 18, os: ubuntu-24.04-arm, option: ''}
          - {postgresql: 18, os: ubuntu-24.04, option: --sanitize}
    env:
      MAJOR: ${{ matrix.postgresql }}
      OPTION: ${{ matrix.option }}
      PG_CONFIG: /usr/lib/postgresql/${{ matrix.postgresql }}/bin/pg_config
      WERROR: 1
    steps:
      - uses: actions/checkout@v4
      - name: Install the server from the PostgreSQL project's packages
        run: |
          sudo apt-get update
          sudo apt-get install -y postgresql-common
          sudo /usr/share/postgresql-common/pgdg/apt.postgresql.org.sh -y
          sudo apt-get install -y "postgresql-$MAJOR" "postgresql-server-dev-$MAJOR"
      - run: scripts/test ${OPTION:+"$OPTION"}

  # Other releases of clang-format and clang-tidy judge differently.
  check:
    name: ${{ matrix.script }}
    runs-on: ubuntu-24.04
    container: debian:12
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        script: [lint, check-packages]
    env:
      SCRIPT: ${{ matrix.script }}
    steps:
      # Without git, the checkout is no repository.
      - run: apt-get update && apt-get install -y git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - run: '"scripts/$SCRIPT"'
