"""What ties the science to Kedro and MLflow."""
