seeds: [0]  # each repeats every cell

evaluation:
  cutoffs: [5, 10, 20]
  resamples: 500

workers: null  # processes side by side; null is one a core
dask: null  # a scheduler's address, or local

mlflow:
  experiment: popbias
  log_models: []  # cells to log as MLflow models
