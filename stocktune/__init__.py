"""Ray-distributed hyperparameter search for stock forecasting."""
