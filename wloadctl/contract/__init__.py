"""What users and programs can ask of wloadctl, and what they get back. It is cheap to import."""
