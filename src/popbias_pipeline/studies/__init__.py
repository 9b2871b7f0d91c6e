"""Jobs that loop over the science: inspection, audit, repair and tuning."""
