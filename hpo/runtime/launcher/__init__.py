"""Opening a study, and keeping its workers going."""
