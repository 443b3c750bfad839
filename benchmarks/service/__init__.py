"""The service under load and under faults, with real processes and a learner that does no work."""
