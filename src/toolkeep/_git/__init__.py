"""What the host knows of a repository, without running anything that it names."""
