"""The toolchain, the build cache and CmdStan runs. Knows nothing of any model."""
