"""The targets for hipBLASLt."""
