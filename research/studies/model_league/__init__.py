"""The Craiova study: 23 models ranked by the φ score for each pollutant, then feature selection for the winner."""
