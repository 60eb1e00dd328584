"""All SQL, and all paths inside a site: the warehouse, its views, the model store and the state files."""
