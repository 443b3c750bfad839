"""optuna-dashboard, served safely and with the truth about our studies."""
