"""The `analyse` command: `run` loads the readings, `analysis` computes the statistics, `report` renders them."""
