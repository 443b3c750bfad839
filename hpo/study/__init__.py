"""What a study is: its spec, space and metric, its trials, and its state at one moment."""
