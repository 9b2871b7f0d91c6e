"""Jobs that loop over the science: inspection, audit, gate, trend, repair and simulation."""
