"""wloadctl runs nightly ETL from XML plans, unattended."""
