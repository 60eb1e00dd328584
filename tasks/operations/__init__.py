"""Running a site: its creation, schedule, status, health checks and incidents."""
