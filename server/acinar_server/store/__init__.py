"""The database and data folder that the service and the dashboard share."""
