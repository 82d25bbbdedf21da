name: Docker

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  launch:
    name: Launch on ROS 2 ${{ matrix.distro }} from apt
    strategy:
      matrix:
        distro: [jazzy, kilted, lyrical]
    env:
      DISTRO: ${{ matrix.distro }}
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Build the image
        run: docker compose -f docker/compose.yaml build sim
      - name: Run the launch test
        run: |
          docker build -f docker/Dockerfile --build-arg DISTRO --target test -t separation-test .
          docker run --rm --init --network none separation-test
