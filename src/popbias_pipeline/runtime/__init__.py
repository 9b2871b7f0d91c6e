"""What ties the science to Kedro."""
