"""The test suite. Its directories mirror the lookonce package."""
