"""Storage for running a site: compaction, backups, incidents, credentials and the queries of `status`."""
